"""Rebuild a workflow from its journal, and learn what its jobs did while no runner watched."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kuntur.dag.facts import ClusterEnded, Submitting, Withdrawn
from kuntur.dag.job_events import fact_of
from kuntur.dag.journal import Arrived, Began, Journal
from kuntur.dag.link import Link
from kuntur.dag.workflow import Workflow
from kuntur.model.events import JobEvent
from kuntur.model.ids import JobId

_FORGOTTEN = "the pool has no record of the job any more, so it is not known how it ended"


@dataclass(slots=True)
class Past:
    runners: set[int] = field(default_factory=set)  # the clusters of those that kept the journal
    in_doubt: dict[str, Submitting] = field(default_factory=dict)  # may not have reached the pool


def replay(journal: Journal, workflow: Workflow) -> Past:
    past = Past()
    for entry in journal.entries():
        if isinstance(entry, Began):
            past.runners.add(entry.cluster)
        elif isinstance(entry, Arrived):
            past.in_doubt.clear()
        else:
            if isinstance(entry, Submitting) and entry.clusters:
                past.in_doubt[entry.node] = entry
            elif isinstance(entry, Withdrawn):
                past.in_doubt.pop(entry.node, None)
            workflow.apply(entry)
            workflow.effects.clear()
    workflow.resume()
    return past


def own_clusters(link: Link, workflow: Workflow, past: Past, *, ended: bool) -> set[int]:
    """Of the workflow's, those in the queue or the history. Another pool would reuse the ids."""
    names = ["ClusterId", "DAGManJobId", "DAGNodeName"]
    return {
        cluster
        for ad in link.ads_of(list(workflow.by_cluster), names, ended=ended)
        if (run := workflow.by_cluster.get(cluster := ad.integer("ClusterId", 0)))
        and ad.get("DAGNodeName") == run.name
        and ad.get("DAGManJobId") in past.runners
    }


def missed(link: Link, workflow: Workflow, past: Past) -> Iterator[JobEvent | ClusterEnded]:
    """Only each job's last word, or a hold that is long over would count again."""
    known = own_clusters(link, workflow, past, ended=False)
    known |= own_clusters(link, workflow, past, ended=True)
    latest: dict[JobId, JobEvent] = {}
    for event in link.past_events(sorted(known)):
        if fact_of(event):
            latest.pop(event.job, None)
            latest[event.job] = event
    yield from [ClusterEnded(each, _FORGOTTEN) for each in workflow.by_cluster if each not in known]
    yield from latest.values()
