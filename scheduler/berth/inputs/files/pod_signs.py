"""Whether a custom resource looks as if its operator makes pods for it."""

import re
from collections import deque
from collections.abc import Iterator, Mapping

#: By group. Their specs may be empty, or look like nothing in particular.
_MAKE_PODS = {
    "apps.openshift.io": "DeploymentConfig",
    "argoproj.io": "Application ApplicationSet ArgoCD CronWorkflow EventBus EventSource Experiment "
    "Sensor Workflow",
    "elasticsearch.k8s.elastic.co": "Elasticsearch",
    "flagger.app": "Canary",
    "grafana.integreatly.org": "Grafana",
    "helm.cattle.io": "HelmChart",
    "helm.toolkit.fluxcd.io": "HelmRelease",
    "install.istio.io": "IstioOperator",
    "jaegertracing.io": "Jaeger",
    "kafka.strimzi.io": "Kafka",
    "kubevirt.io": "KubeVirt VirtualMachine VirtualMachineInstance",
    "kustomize.toolkit.fluxcd.io": "Kustomization",
    "mellanox.com": "NicClusterPolicy",
    "monitoring.coreos.com": "Alertmanager Prometheus PrometheusAgent ThanosRuler",
    "nvidia.com": "ClusterPolicy",
    "opentelemetry.io": "OpenTelemetryCollector",
    "operator.knative.dev": "KnativeEventing KnativeServing",
    "operators.coreos.com": "ClusterServiceVersion Subscription",
    "psmdb.percona.com": "PerconaServerMongoDB",
    "rabbitmq.com": "RabbitmqCluster",
    "sailoperator.io": "Istio IstioCNI ZTunnel",
    "serving.knative.dev": "Configuration Service",
    "serving.kserve.io": "InferenceService",
}
# They make machines or a cloud's resources, which have images too, or only describe pods.
_OTHER_GROUPS = re.compile(
    r"(^|\.)(cluster\.x-k8s\.io|machine\.openshift\.io|karpenter\.sh|k8s\.aws|upbound\.io"
    r"|(aws|gcp|azure)\.crossplane\.io"
    r"|cnrm\.cloud\.google\.com|azure\.com|config\.k8s\.io|kueue\.x-k8s\.io|kyverno\.io"
    r"|(constraints|templates|mutations)\.gatekeeper\.sh|cert-manager\.io|image\.toolkit\.fluxcd\.io|gateway\.networking\.k8s\.io"
    r"|autoscaling\.k8s\.io)$"
)
# By convention, such a kind configures what something else runs.
_SETTINGS = re.compile(
    r"(Policy|Template|Class|Config|Configuration|Parameters|Profile|Defaults?|Preset|Runtime"
    r"|Definition|Catalog|Rule|Binding|Topic|Quota|PodGroup|Revision|Report|Instrumentation|Container)$"
    r"|^(Cluster)?(Task|Pipeline|StepAction)$"
)
_RUNNING = re.compile(
    r"(Job|Deployment|StatefulSet|DaemonSet|Installation|.(Run|Cluster|Agent|Operator|Stack))$"
)
# What stands under these is about other objects, or is free text.
_ELSEWHERE = re.compile(
    r"(?i)selector$|^(match|exclude|patch|forProvider|initProvider)|^(labels|annotations|config|env)$"
)
_COUNT = re.compile(
    r"(?i)replicas?(Count)?$|^((numberOf)?instances|members|clusterSize|nodeCount)$"
)
_IMAGE = re.compile(r"image|imageName|[a-z]+Image")
_TEMPLATE = re.compile(r"podTemplate(Spec)?|podSpec|volumeClaimTemplates?|jobTemplate")
_WORKLOADS = ("deployment", "statefulSet", "daemonSet")
_CONTAINERS = ("containers", "initContainers", "container")
_PLACEMENT = ("tolerations", "podAntiAffinity", "topologySpreadConstraints")
# Any one of these is found in much else, such as a network's settings for some nodes.
_HINTS = ("nodeSelector", "affinity", "storage", "version", "size", "count", "priorityClassName")
_MAX_DEPTH = 6


def is_known_to_make_pods(group: str, kind: str) -> bool:
    return kind in _MAKE_PODS.get(group, "").split()


def is_about_something_else(group: str) -> bool:
    return bool(_OTHER_GROUPS.search(group))


def is_a_setting(kind: str) -> bool:
    return bool(_SETTINGS.search(kind))


def sign_in(group: str, kind: str, spec: object) -> str:
    """A clause such as "it has spec.instances", or an empty one."""
    hints: dict[str, str] = {}
    for path, fields in _mappings(spec):
        for name, value in fields.items():
            # Deeper down, a size is more often that of some data.
            if _is_telling("replicas" if (path, name) == ("spec", "size") else name, value):
                return f"it has {path}.{name}"
            if value and name in _HINTS:
                hints.setdefault(name, f"{path}.{name}")
    if len(hints) > 1:
        return f"it has {' and '.join([*hints.values()][:2])}"
    # An operator's main kind is named after the product, as its domain is: Kiali of kiali.io.
    is_product = kind.lower() in group.split(".")[-2:-1]
    return (
        "its kind is named like one that runs pods" if is_product or _RUNNING.search(kind) else ""
    )


def sign_in_schema(fields: Mapping[str, object]) -> str:
    """The first of a spec's possible fields that only a maker of pods would have."""
    telling = (n for n in fields if n in (*_CONTAINERS, *_PLACEMENT) or _TEMPLATE.fullmatch(n))
    return next(telling, "")


def _is_telling(name: str, value: object) -> bool:
    if _COUNT.search(name):
        return type(value) is int and value > 0
    if name == "resources" and isinstance(value, dict):
        sizes = (value.get(each) for each in ("requests", "limits"))
        return any(isinstance(each, dict) and each.keys() - {"storage"} for each in sizes)
    if name in (*_CONTAINERS, *_PLACEMENT, *_WORKLOADS, "scaleTargetRef") or _TEMPLATE.fullmatch(
        name
    ):
        first = value[0] if value and isinstance(value, list) else value
        return bool(first) and isinstance(first, dict)
    return bool(value and _IMAGE.fullmatch(name)) and isinstance(value, str | dict)


def _mappings(spec: object) -> Iterator[tuple[str, dict[str, object]]]:
    """The shallowest first."""
    queue = deque([("spec", spec, 0)])
    while queue:
        path, value, depth = queue.popleft()
        if isinstance(value, list):
            queue += ((f"{path}[{index}]", each, depth) for index, each in enumerate(value))
        elif isinstance(value, dict) and depth <= _MAX_DEPTH:
            yield path, value
            queue += (
                (f"{path}.{name[:100]}", each, depth + 1)
                for name, each in value.items()
                if not _ELSEWHERE.search(name)
            )
