"""The engine by itself, with no socket and no clock."""

from hydrad.agents import DEFAULT
from hydrad.config.settings import Settings
from hydrad.daemon.engine import Engine, Row
from hydrad.daemon.saving.recovery import recover
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import Call, Setup, Spent
from hydrad.spend.rates import Product, Usage
from hydrad.store.tables.position import POSITION
from hydrad.system.health import Health
from hydrad.system.times import Now, to_text
from hydrad.windows import Windows

MODEL = "claude-sonnet-4-6"
BEGAN = 1.8e9


class World:
    """An engine, its subscribers and its alarm. Times are seconds from the start of the test."""

    def __init__(self, home):
        self.events, self.alarms, self.stored_seqs, self.clock_step = [], [], [], 0
        home.state.mkdir(parents=True)
        self.engine = Engine(home.state, Settings(), Windows(), Health(), self, self)
        recover(self.engine, self.now(0))

    def want_observations(self):
        return False

    def publish(self, events):
        self.events += [event for event, _ in events]
        self.stored_seqs += [self.engine.store.written(POSITION, 1).seq for _ in events]

    def soon(self):
        pass

    def at(self, steady):
        self.alarms.append(steady)

    def now(self, second):
        return Now(BEGAN + second + self.clock_step, second)

    def start(self, second, **options):
        return self.engine.runs.start(options, 0, self.now(second))

    def session(self, name, second=0):
        parent = name.rpartition("/")[0] or None
        return self.engine.sessions.of_agent(DEFAULT, Identity(name, parent), self.now(second))

    def join(self, name, opened, second):
        self.engine.roster.join(self.session(name), opened, self.now(second).wall, self.now(second))

    def read(self, name, key, dated, second, tokens=100):
        time, now = to_text(self.now(dated).wall), self.now(second)
        seen = Setup(MODEL), Spent(time, key, Product(MODEL), Usage(tokens)), Call(time, tokens)
        self.engine.process(now, [Row(self.session(name), seen, now)])

    def close(self):
        self.engine.close()
