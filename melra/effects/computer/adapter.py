from melra.core.values import Classification, Effect, Fault, Risk
from melra.effects.adapter import Adapter, Classified, NoResult
from melra.effects.attempt import Attempt
from melra.effects.computer.model import ComputerOperation
from melra.evidence.lookup import Result
from melra.workspace import Workspace


class ComputerAdapter(Adapter[ComputerOperation]):
    def classify(self, operation: ComputerOperation, workspace: Workspace) -> Classified:
        return Classified(Classification("computer.inspect", "computer", Effect.READ, Risk.LOW))

    def perform(
        self, operation: ComputerOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        raise NoResult(
            Fault("operation_unsupported", "there is no computer driver"), no_effect=True
        )
