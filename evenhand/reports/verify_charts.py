from evenhand.ir.schema import Value
from evenhand.reports.document import Block
from evenhand.verifiers.groups.results import Result, Settings


def charts(result: Result, settings: Settings, favorable: Value) -> list[Block]:
    return []
