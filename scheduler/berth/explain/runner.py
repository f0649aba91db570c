"""From the command line's options to an explanation."""

from dataclasses import dataclass
from pathlib import Path

from berth.config.load import load_configuration
from berth.explain.explainer import explain_pod
from berth.explain.recorded import Daemon, NoRecordError, daemon_tls, daemon_token, daemon_url
from berth.explain.report import Explanation, Outcome
from berth.explain.subject import Subject, find_pod, load_subject
from berth.inputs.files import read_inputs
from berth.inputs.kinds import watched_by
from berth.inputs.live import read_cluster
from berth.inputs.progress import Progress
from berth.inputs.workloads import sample_pod
from berth.kube.credentials import Endpoint
from berth.kube.kubeconfig import current_namespace


@dataclass(frozen=True)
class Options:
    #: With "" for the namespace if none was given. None if there is a manifest.
    pod: tuple[str, str] | None
    manifest: str
    sources: tuple[str, ...]
    config: Path | None
    endpoint: Endpoint
    daemon: str | None
    daemon_ca_file: Path | None
    daemon_server_name: str | None
    daemon_insecure: bool
    daemon_token_file: Path | None


async def run_explain(options: Options, progress: Progress | None = None) -> Explanation:
    daemon = await _daemon(options)
    configuration = load_configuration(options.config)
    kinds = watched_by(configuration)
    if options.sources:
        inputs = read_inputs(options.sources, kinds, progress)
    else:
        inputs = await read_cluster(options.endpoint, kinds, progress)
    if options.pod is None:
        *added, item = sample_pod(inputs, options.manifest)
    else:
        namespace, name = options.pod
        if not (namespace or options.sources):
            namespace = current_namespace(options.endpoint.files(), options.endpoint.context)
        added, item = [], find_pod(inputs.items, namespace or "default", name)
    subject = load_subject(
        configuration, [*inputs.items, *added], item, unapplied=not options.pod, progress=progress
    )
    try:
        explanation = await explain_pod(configuration, subject)
    finally:
        await subject.host.close()
    await _add_record(explanation, subject, daemon)
    explanation.notes += inputs.notes
    return explanation


async def _daemon(options: Options) -> Daemon | None:
    if options.daemon is None:
        return None
    endpoint = None if options.sources else options.endpoint
    return Daemon(
        daemon_url(options.daemon),
        daemon_tls(options.daemon_ca_file, insecure=options.daemon_insecure),
        options.daemon_server_name,
        await daemon_token(options.daemon_token_file, endpoint),
    )


async def _add_record(explanation: Explanation, subject: Subject, daemon: Daemon | None) -> None:
    if daemon is not None:
        try:
            explanation.recorded = await daemon.last_decision(subject.pod)
        except NoRecordError as error:
            explanation.notes.append(f"No recorded decision: {error}")
    elif explanation.outcome is Outcome.BOUND:
        explanation.notes.append("For the decision as Berth made it, pass --daemon URL.")
