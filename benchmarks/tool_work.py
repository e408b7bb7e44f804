"""What every generated tool does: it counts its call, and returns text that the model server looks for."""

_PARAGRAPH = 'The "standard" plan covers returns for 30 days, if the parcel is whole and has its label.\n'
DOCUMENT = (_PARAGRAPH * 30)[:2000]

calls = 0


def result(tool: str, key: object) -> str:
    global calls
    calls += 1
    return proof(tool, key)


def proof(tool: str, key: object) -> str:
    return f"{tool} finished with {key}."
