from pydantic import BaseModel, ConfigDict


class ImportedModel(BaseModel):
    """An object of an imported schema. Its JSON keeps the schema's names; Python may use either."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, protected_namespaces=())
