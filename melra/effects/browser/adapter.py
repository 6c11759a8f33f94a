from collections.abc import Callable

from melra.core.values import Classification, Effect, Fault, Risk
from melra.effects.adapter import Adapter, Classified, NoResult
from melra.effects.attempt import Attempt
from melra.effects.browser.model import BrowserOperation
from melra.effects.http.credentials import Broker
from melra.evidence.lookup import Result
from melra.workspace import Workspace


class BrowserAdapter(Adapter[BrowserOperation]):
    def __init__(self, broker: Callable[[], Broker], *, long_lived: bool) -> None:
        super().__init__(long_lived=long_lived)
        self._broker = broker

    def classify(self, operation: BrowserOperation, workspace: Workspace) -> Classified:
        return Classified(Classification("browser.inspect", "browser", Effect.READ, Risk.LOW))

    def perform(
        self, operation: BrowserOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        raise NoResult(Fault("operation_unsupported", "there is no browser driver"), no_effect=True)
