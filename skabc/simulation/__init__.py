"""The only caller of users' simulators: batches, seeds, workers, the budget, and files."""

from skabc.simulation.checkpoint import open_checkpoint
from skabc.simulation.lookup import Lookup, open_simulation
from skabc.simulation.pilot import Pilot
from skabc.simulation.process import batch_conditions
from skabc.simulation.progress import progress_bar
from skabc.simulation.run import Simulation, successes
from skabc.simulation.seeds import SimulatorWarning
from skabc.simulation.table import Simulations, simulate
from skabc.simulation.tasks import Statistic
from skabc.simulation.workers import Workers

__all__ = [
    "Lookup",
    "Pilot",
    "Simulation",
    "Simulations",
    "SimulatorWarning",
    "Statistic",
    "Workers",
    "batch_conditions",
    "open_checkpoint",
    "open_simulation",
    "progress_bar",
    "simulate",
    "successes",
]
