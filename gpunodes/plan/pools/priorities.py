"""Telling the cluster autoscaler the order of a pool's choices, through its priority expander.

The expander ranks every set in the cluster. So all other sets share one rank with our first choices, and only our
later choices stand below it: no pod that another set would have taken is drawn to ours.
"""

import copy
import re

import yaml

from gpunodes.cluster.installs import release_of
from gpunodes.cluster.machines import MachineSet, autoscale_range, is_gpu, peek_machine_sets
from gpunodes.cluster.marks import CHOICE, is_ours
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, annotations_of, dig_list, dig_text, dotted, ensure, first, name_of, ref
from gpunodes.core.queries import MACHINE_API
from gpunodes.core.snapshot import View
from gpunodes.core.stages import State
from gpunodes.core.text import some
from gpunodes.plan.pools.choices import is_first_choice
from gpunodes.plan.pools.members import FALLBACK, pool_name
from gpunodes.plan.pools.terms import stored_terms
from gpunodes.plan.sets.autoscale import cluster_autoscaler
from gpunodes.plan.steps import Plan, Step, new_object

PRIORITIES_NAME = "cluster-autoscaler-priority-expander"
PRIORITIES = queries.named(queries.CONFIG_MAP, PRIORITIES_NAME, MACHINE_API)
# Every name without FALLBACK in it, and so the sets of tomorrow too. Go's expressions have no "not".
ALL_OTHERS = "^([^-]|-[^-])*$"
_CATCH_ALL = re.compile(r"\^?\.[*+]\$?|")
_OUR_ENTRY = re.compile(rf"/([a-z0-9-]+{FALLBACK}[a-z0-9-]+)\$")
_SINCE, _LEAST_WASTE_SINCE = (4, 16), (4, 20)
_TOP = 100

Priorities = dict[int, list[str]]


def expanders(autoscaler: Obj, release: Version) -> list[str]:
    """The autoscaler's expanders with Priority first. Ties are broken as they were before."""
    default = "LeastWaste" if release >= _LEAST_WASTE_SINCE else "Random"
    return [
        "Priority",
        *([name for name in dig_list(autoscaler, "spec", "expanders") if name != "Priority"] or [default]),
    ]


def ranks_of(sets: list[MachineSet]) -> dict[str, int]:
    """By name, the rank from 1 on of each set of a later choice. One whose choice was dropped comes last."""
    order = [choice.name for choice in stored_terms(sets).choices]
    ranks = {}
    for machine_set in sets:
        if choice := annotations_of(machine_set).get(CHOICE):
            ranks[name_of(machine_set)] = order.index(choice, 1) if choice in order[1:] else len(order) or 1
    return ranks


def plan_priorities(view: View, sets: list[MachineSet], may_update: bool) -> Plan:
    """Ranks the later choices among these sets of one pool. `may_update` allows changes to what others made."""
    ranks = ranks_of(sets)
    release, autoscaler = release_of(view), cluster_autoscaler(view.need(queries.CLUSTER_AUTOSCALERS))
    if () < release < _SINCE:
        message = f"Before OpenShift {dotted(_SINCE)} the autoscaler picks a set at random, so choices have no order."
        return Plan(findings=[_refusal(message, "Leave out --or, or --autoscale.")])
    live = first(view.need(PRIORITIES))
    priorities = _parsed(live)
    if priorities is None:
        message = "The autoscaler's priorities are not a mapping of numbers to lists of patterns."
        return Plan(findings=[_refusal(message, "Correct or delete the ConfigMap.", ref("ConfigMap", live))])
    wanted = ranked(priorities, ranks, [*peek_machine_sets(view), *sets])
    plan = Plan(findings=_outranked(wanted, ranks), notes=_rivals(view, sets))
    if wanted != priorities:
        plan.steps.append(_config_map_step(live, wanted))
    if autoscaler and dig_list(autoscaler, "spec", "expanders")[:1] != ["Priority"]:
        changed = copy.deepcopy(autoscaler)
        ensure(changed, "spec")["expanders"] = expanders(autoscaler, release)
        impact = "The autoscaler then follows its priorities ConfigMap for every set."
        plan.steps.append(Step("change", queries.CLUSTER_AUTOSCALER, changed, autoscaler, impact))
    foreign = [step.ref for step in plan.steps if step.before and not is_ours(step.before)]
    if foreign and not may_update:
        message = f"Ordering the choices changes what gpunodes did not make: {', '.join(foreign)}."
        plan.findings.append(_refusal(message, "Add --update-operators.", *foreign))
    return plan


def plan_unranking(view: View, removed: set[str]) -> Plan:
    """Takes sets that are being removed out of a ConfigMap that gpunodes made."""
    if not any(FALLBACK in name for name in removed):
        return Plan()
    live = first(view.peek(PRIORITIES))
    priorities = _parsed(live) if is_ours(live) else None
    if not priorities:
        return Plan()
    wanted = ranked(priorities, {}, [other for other in peek_machine_sets(view) if name_of(other) not in removed])
    return Plan(steps=[_config_map_step(live, wanted)] if wanted != priorities else [])


def ranked(priorities: Priorities, ranks: dict[str, int], sets: list[MachineSet]) -> Priorities:
    """The priorities with our later sets at the bottom, and every other set in the order that it had."""
    names = set(map(name_of, sets))

    def stays(pattern: str) -> bool:
        entry = _OUR_ENTRY.fullmatch(pattern)
        return not entry or (entry[1] in names and entry[1] not in ranks)

    result = {
        level: [ALL_OTHERS if _CATCH_ALL.fullmatch(pattern) else pattern for pattern in patterns if stays(pattern)]
        for level, patterns in priorities.items()
    }
    levels = [level for level, patterns in result.items() if ALL_OTHERS in patterns]
    if not levels:  # a set that no pattern matches loses to all that one does
        levels = [min(result, default=_TOP + 1) - 1]
        result[levels[0]] = [ALL_OTHERS]
    for other in sets:
        name = name_of(other)
        if FALLBACK in name and is_first_choice(other) and _level_of(name, result) is None:
            result[max(levels)].append(f"/{re.escape(name)}$".replace("\\-", "-"))
    floor = min(level for level, patterns in result.items() if not all(map(_OUR_ENTRY.fullmatch, patterns)))
    for name, rank in ranks.items():
        result.setdefault(floor - rank, []).append(f"/{name}$")
    return {level: sorted(result[level]) if level < floor else result[level] for level in result if result[level]}


def _level_of(name: str, priorities: Priorities) -> int | None:
    """The highest priority that matches the set, as the autoscaler names it."""
    group = f"MachineSet/{MACHINE_API}/{name}"
    matching = (level for level, patterns in priorities.items() if any(re.search(one, group) for one in patterns))
    return max(matching, default=None)


def _parsed(config_map: Obj) -> Priorities | None:
    try:
        priorities = yaml.safe_load(dig_text(config_map, "data", "priorities")) or {}
        for patterns in priorities.values():
            for pattern in patterns:
                re.compile(pattern)
    except (yaml.YAMLError, re.error, AttributeError, TypeError, RecursionError):
        return None
    is_valid = all(isinstance(level, int) and isinstance(patterns, list) for level, patterns in priorities.items())
    return priorities if is_valid else None


def _config_map_step(live: Obj, priorities: Priorities) -> Step:
    text = yaml.safe_dump(dict(sorted(priorities.items(), reverse=True)), sort_keys=False)
    wanted = copy.deepcopy(live) or new_object(queries.CONFIG_MAP, PRIORITIES_NAME, MACHINE_API)
    ensure(wanted, "data")["priorities"] = text
    impact = "Ranks this pool's later choices below every other set. The others keep their order."
    return Step("change" if live else "create", queries.CONFIG_MAP, wanted, live or None, impact)


def _outranked(priorities: Priorities, ranks: dict[str, int]) -> list[Finding]:
    """Someone else's pattern may match our sets, and the highest match wins."""
    lifted = [name for name in ranks if f"/{name}$" not in priorities[_level_of(name, priorities) or 0]]
    if not lifted:
        return []
    message = f"A pattern in the autoscaler's priorities would rank later choices above other sets: {some(lifted)}."
    return [_refusal(message, "Narrow that pattern, or choose a --name that it does not match.")]


def _rivals(view: View, sets: list[MachineSet]) -> list[str]:
    """Names the autoscaled GPU sets outside these sets' pool."""
    autoscalers = view.peek(queries.MACHINE_AUTOSCALERS)
    pools = set(map(pool_name, sets))
    others = [
        name_of(other)
        for other in peek_machine_sets(view)
        if is_gpu(other, view.catalogue) and autoscale_range(other, autoscalers) and pool_name(other) not in pools
    ]
    if not others:
        return []
    return [f"A GPU pod that also fits these autoscaled sets may go there instead: {some(others, 20)}."]


def _refusal(message: str, fix: str, *objects: str) -> Finding:
    return finding(Code.AUTOSCALER_LIMIT, message, *objects, fix=fix, state=State.ERROR)
