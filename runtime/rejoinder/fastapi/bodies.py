"""What clients send, and what they get back besides outcomes and events."""

from functools import cache
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    create_model,
)
from pydantic_core import CoreSchema, core_schema, to_json
from typing_extensions import TypeAliasType

from rejoinder_compiler.api import CompiledAgent, tagged_union
from rejoinder_compiler.values.api import ValueType, for_json, validator_of

from .._content.inputs import Validated


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ApproveDecision(_Body):
    """Lets a call that waits for approval run."""

    call_id: str
    decision: Literal["approve"]
    shown: dict[str, Any] | None = Field(
        None,
        examples=[None],
        description="The pending call, as it was shown. If it has changed, nothing runs. "
        "Required for a call that is asked about again with other arguments.",
    )


class DenyDecision(_Body):
    """Refuses a call. The model is told the reason."""

    call_id: str
    decision: Literal["deny"]
    reason: str | None = None


class ResolveDecision(_Body):
    """Supplies the result of an external tool."""

    call_id: str
    decision: Literal["resolve"]
    value: Any = Field(description="It must fit the tool's return type.")


SentDecision: TypeAlias = ApproveDecision | DenyDecision | ResolveDecision


class ResumeBody(_Body):
    """Decisions on all of a run's pending calls, or on some."""

    decisions: list[Annotated[SentDecision, Discriminator("decision")]] = Field(min_length=1, fail_fast=True)


class RunProblem(BaseModel):
    """A request that was refused."""

    detail: Any = Field(description="A sentence, unless a dependency raised something else.")


class FieldProblem(BaseModel):
    """Where a request is wrong, and which rule it breaks. The value is never repeated."""

    loc: list[str | int]
    msg: str
    type: str


class InvalidRunRequest(BaseModel):
    """A malformed request. Nothing ran, and a paused run is still paused."""

    detail: list[FieldProblem]


class _JsonInput:
    """FastAPI validates parsed JSON as Python data, which strict types and bytes would refuse or misread."""

    def __init__(self, declared: ValueType) -> None:
        self.declared = declared
        self.validator = validator_of(for_json(declared.schema, closed=False))

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.validate)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        return self.declared.__get_pydantic_json_schema__(schema, handler)

    def validate(self, data: Any) -> Any:
        value = self.validator.validate_json(to_json(data))
        if isinstance(value, str):
            return value
        return Validated(value)


class Bodies:
    """The models that are one agent's own."""

    def __init__(self, agent: CompiledAgent) -> None:
        def make(suffix: str, doc: str, base: type[BaseModel] = BaseModel, **fields: Any) -> Any:
            name, module = agent.ir.name + suffix, agent.cls.__module__
            return create_model(name, __base__=base, __module__=module, __doc__=doc, **fields)

        declared = agent.ir.input
        self.start = make(
            "RunBody",
            f"Starts a run of {agent.ir.name}.",
            _Body,
            input=(str if declared.annotation is str else Annotated[Any, _JsonInput(declared)], ...),
            previous_run_id=(
                str | None,
                Field(None, examples=[None], description="Continues that run's conversation."),
            ),
        )
        self.running = make(
            "Running",
            f"A run of {agent.ir.name} that has not ended or paused yet.",
            status=(Literal["running"], ...),
            agent=(Literal[agent.ir.name], ...),
            run_id=(str, ...),
            session_id=(str, ...),
        )
        self.any_run = tagged_union([*agent.models.outcomes, self.running], "status")
        public = [event for event in agent.models.events if event.__name__ != "ThinkingDelta"]
        data: Any = tagged_union(public, "kind") | agent.models.outcome_union
        self.stream_event = TypeAliasType(agent.ir.name + "StreamEvent", data)


bodies_of = cache(Bodies)
