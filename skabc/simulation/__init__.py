"""Running users' simulators: batches, seeds, workers, budget, progress and checkpoints."""

from skabc.simulation.process import batch_conditions
from skabc.simulation.progress import progress_bar
from skabc.simulation.run import Pilot, Simulation
from skabc.simulation.seeds import SimulatorWarning
from skabc.simulation.tasks import Statistic
from skabc.simulation.workers import Workers

__all__ = [
    "Pilot",
    "Simulation",
    "SimulatorWarning",
    "Statistic",
    "Workers",
    "batch_conditions",
    "progress_bar",
]
