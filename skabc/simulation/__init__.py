"""Running users' simulators: batches, seeds, workers, budget, progress and checkpoints."""

from skabc.simulation.progress import progress_bar
from skabc.simulation.run import Pilot, Simulation
from skabc.simulation.seeds import SimulatorWarning
from skabc.simulation.tasks import Statistic
from skabc.simulation.workers import Workers, single_thread

__all__ = [
    "Pilot",
    "Simulation",
    "SimulatorWarning",
    "Statistic",
    "Workers",
    "progress_bar",
    "single_thread",
]
