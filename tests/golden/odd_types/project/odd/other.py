from pydantic import BaseModel


class Order(BaseModel):
    theirs: int
