"""Put into words the conditions that keep a job from machines."""

import re
from collections import defaultdict
from collections.abc import Sequence

from kuntur.classad import ClassAd, unparse
from kuntur.formats import words
from kuntur.protocol.why import Finding
from kuntur.scheduler.culprits import Leaf, text_of
from kuntur.scheduler.explain.diagnosis import (
    REQUEST_CLAUSE,
    Remedy,
    amount,
    resource_noun,
    shortened,
)
from kuntur.scheduler.explain.nearest import meant_name
from kuntur.scheduler.explain.survey import Obstacle
from kuntur.scheduler.workers.roster import Slot

_MOST_OBSTACLES = 10
_MOST_DETAILS = 12
_MOST_VALUES = 4
_SIZE = re.compile(r"(?:\w+\.)?(?:Request|Total)?(Memory|Disk)", re.IGNORECASE)
_URL_SCHEME = re.compile(r'stringListIMember\("([^"]+)",\s*TARGET.HasFileTransferPluginMethods\)')
_CONTAINER = re.compile(
    r"TARGET\.(Has(Container|Docker|DockerURL|SIF|SandboxImage|Singularity)|SingularityImage)\b",
    re.IGNORECASE,
)


class Wording:
    """For one job among `slots`, which are called machines unless a machine has several."""

    def __init__(self, job: ClassAd, slots: Sequence[Slot], now: float) -> None:
        self._job = job
        self._slots = slots
        self._now = now
        self.noun = "machine" if len({slot.worker for slot in slots}) == len(slots) else "slot"

    def name(self, slot: Slot) -> str:
        return slot.worker.name if self.noun == "machine" else slot.name

    def share(self, number: int) -> str:
        """Such as `2 of 3 machines`."""
        return f"{number:,} of {words.count(len(self._slots), self.noun)}"

    def cause(self, obstacles: Sequence[Obstacle]) -> str:
        """Why no slot takes the job, to follow a colon."""
        everywhere = [each for each in obstacles if len(each.failures) == len(self._slots)]
        reasons = list(dict.fromkeys(map(self._reason, everywhere)))
        if len(reasons) > 2:
            reasons[2:] = [f"{words.count(len(reasons) - 2, 'more condition')} must be met"]
        if reasons:
            return "; and ".join(reasons)
        parts = [
            f"`{shortened(each.text)}` rules out {len(each.failures):,}" for each in obstacles[:3]
        ]
        return f"none of the {len(self._slots):,} meets every condition, for {words.series(parts)}"

    def findings(self, obstacles: Sequence[Obstacle]) -> list[Finding]:
        findings = [self._finding(each) for each in obstacles[:_MOST_OBSTACLES]]
        if more := len(obstacles[_MOST_OBSTACLES:]):
            findings.append(Finding(f"Conditions that fail besides these: {more:,}."))
        return findings

    def remedies(self, obstacles: Sequence[Obstacle]) -> list[Remedy]:
        """For what no change of a number mends."""
        remedies = []
        if any(map(_is_about_containers, obstacles)):
            text = "Install a runtime for this kind of image, then have its machine look again:"
            remedies.append(Remedy(text, ["kuntur reconfig"]))
        if any(_URL_SCHEME.search(each.text) for each in obstacles):
            text = (
                "Bring a plugin for it with `transfer_plugins`, have one added to "
                "FILETRANSFER_PLUGINS, or name a local copy instead of the URL."
            )
            remedies.append(Remedy(text))
        return remedies

    def _reason(self, obstacle: Obstacle) -> str:
        text = shortened(obstacle.text)
        if _is_about_containers(obstacle):
            return "it needs a container runtime for its image, and no machine has one that works"
        if scheme := _URL_SCHEME.search(obstacle.text):
            return f"it names a URL that begins with {scheme[1]}://, which no machine can transfer"
        if (request := REQUEST_CLAUSE.fullmatch(obstacle.text)) and (
            reason := self._too_much(request[1])
        ):
            return reason
        leaf, *others = obstacle.example.leaves
        if obstacle.side == "machine":
            if text.lower() in ("start", "false", "undefined", "0"):
                return f"the machine's START is {unparse(leaf.scope.evaluate(leaf.node))}"
            return f"the machine's {_holder(leaf)} demands `{text}`"
        if leaf.scope.device is not None:
            devices = "GPUs" if leaf.scope.holder.lower() == "requiregpus" else "devices"
            return f"no machine has enough {devices} that meet `{text}`"
        if not others and (absent := self._absent_everywhere(obstacle)):
            name, lacking = absent
            meant = meant_name(leaf, name, self._job, self._slots)
            guess = f" (did you mean `{meant}`?)" if meant else ""
            return f"its requirements use `{name}`, which {lacking}{guess}"
        return f"no machine meets its requirement `{text}`"

    def _too_much(self, resource: str) -> str | None:
        asked = self._job.real(f"Request{resource}", None, self._slots[0].ad, now=self._now)
        if asked is None or not 0 <= asked < 2**63:
            return None
        most = max(
            next((n for name, n in slot.capacity.items() if name.lower() == resource.lower()), 0)
            for slot in self._slots
        )
        asks, has = amount(resource, asked), amount(resource, most)
        if asks == has:
            unit = "MiB" if resource.lower() == "memory" else "KiB"
            asks, has = f"{asked:,.0f} {unit}", f"{most:,} {unit}"
        if _SIZE.fullmatch(resource):
            asks += f" of {resource_noun(resource)}"
        if not most:
            return f"it asks for {asks}, and no machine has any"
        return f"it asks for {asks}, and the most that any {self.noun} has is {has}"

    def _absent_everywhere(self, obstacle: Obstacle) -> tuple[str, str] | None:
        leaf = obstacle.example.leaves[0]
        for name, node in leaf.missing().items():
            written = text_of(node).lower()
            if written.startswith("my."):
                return name, "the job does not have"
            if not any(name in slot.ad for slot in self._slots):
                is_bare = not written.startswith("target.")
                return name, "neither it nor any machine has" if is_bare else "no machine has"
        return None

    def _finding(self, obstacle: Obstacle) -> Finding:
        leaf = obstacle.example.leaves[0]
        holder = _holder(leaf)
        place = "" if holder == "Requirements" or len(obstacle.example.leaves) > 1 else holder
        if place and leaf.scope.owner != obstacle.side and leaf.scope.device is None:
            place = f"the {leaf.scope.owner}'s {place}"
        within = f", in {place}," if place else ""
        for_now = " for now" * obstacle.passing
        text = (
            f"The {obstacle.side}'s condition `{shortened(obstacle.text)}`{within} rules out "
            f"{self.share(len(obstacle.failures))}{for_now}."
        )
        details = self._details(obstacle)
        if len(details) > _MOST_DETAILS:
            details[_MOST_DETAILS:] = [f"and {len(details) - _MOST_DETAILS:,} more"]
        machines = len({slot.worker for slot in obstacle.failures})
        values = {n: v for each in obstacle.example.leaves for n, v in each.values().items()}
        return Finding(text, details, values, obstacle.text, obstacle.side, machines)

    def _details(self, obstacle: Obstacle) -> list[str]:
        seen: defaultdict[str, defaultdict[str, dict[Slot, None]]]
        seen = defaultdict(lambda: defaultdict(dict))
        notes: dict[str, None] = {}
        for slot, culprits in obstacle.failures.items():
            for leaf in (leaf for culprit in culprits for leaf in culprit.leaves):
                device = leaf.scope.device
                for name, value in leaf.values().items():
                    if device is None or name not in device:
                        seen[name][value][slot] = None
                if device is not None:
                    notes[f"{self.name(slot)} has a device with {_properties(device, leaf)}"] = None
            if _is_about_containers(obstacle) and (why := slot.ad.string("ContainerProblem", "")):
                notes[f"{self.name(slot)} says: {why}"] = None
        if _is_about_containers(obstacle):
            return list(notes)
        lines = [self._spread(name, values) for name, values in seen.items()]
        return [*lines, *self._absences(obstacle), *notes]

    def _spread(self, name: str, values: dict[str, dict[Slot, None]]) -> str:
        if len(values) == 1:
            return f"{name} is {_with_size(name, next(iter(values)))}"
        if len(values) > _MOST_VALUES and all(value.isdigit() for value in values):
            least, most = (_with_size(name, pick(values, key=int)) for pick in (min, max))
            return f"{name} ranges from {least} to {most}"
        parts = [
            f"{_with_size(name, value)} on "
            + (self.name(next(iter(on))) if len(on) == 1 else words.count(len(on), self.noun))
            for value, on in sorted(values.items(), key=lambda item: -len(item[1]))[:_MOST_VALUES]
        ]
        return f"{name} is {words.series(parts + ['other values'] * (len(values) > len(parts)))}"

    def _absences(self, obstacle: Obstacle) -> list[str]:
        lines = []
        for leaf in obstacle.example.leaves[:_MOST_DETAILS]:
            for name, node in leaf.missing().items():
                inside = leaf.scope.locate(node)
                owner = inside.owner if inside else "machine"
                if leaf.scope.device is not None:
                    line = f"The device has no property {name}"
                elif owner == "job" and not any(name in slot.ad for slot in self._slots):
                    line = f"The job has no attribute {name}"
                elif having := sum(name in slot.ad for slot in self._slots):
                    line = f"Only {self.share(having)} {words.agree(having, 'has', 'have')} {name}"
                else:
                    line = f"No machine has an attribute {name}"
                meant = meant_name(leaf, name, self._job, self._slots)
                lines.append(f"{line}; did you mean {meant}?" if meant else line)
        return list(dict.fromkeys(lines))


def _is_about_containers(obstacle: Obstacle) -> bool:
    leaves = obstacle.example.leaves
    return all(_CONTAINER.search(str(leaf)) for leaf in leaves)


def _holder(leaf: Leaf) -> str:
    """A slot's Requirements begin with the clauses of its START."""
    holder, start = leaf.scope.holder, leaf.scope.my.get("Start")
    if leaf.scope.owner == "machine" and holder == "Requirements" and start is not None:
        return "START" if text_of(leaf.node) in unparse(start, old=True) else holder
    return "START" if holder.lower() == "start" else holder


def _with_size(name: str, value: str) -> str:
    size = _SIZE.fullmatch(name)
    return f"{value} ({amount(size[1], float(value))})" if size and value.isdigit() else value


def _properties(device: ClassAd, leaf: Leaf) -> str:
    """Its names and what the condition reads, or all if it reads what is not there."""
    wanted = {"id", "devicename", *(name.rpartition(".")[2].lower() for name in leaf.values())}
    shown = [name for name in device if name.lower() in wanted or leaf.missing()]
    return shortened(", ".join(f"{name} = {unparse(device[name], old=True)}" for name in shown))
