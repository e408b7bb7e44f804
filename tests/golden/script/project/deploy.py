from pydantic import BaseModel


class Target(BaseModel):
    host: str


raise SystemExit("a build must not run this")
