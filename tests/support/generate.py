"""Random clusters and pods, from few enough values that rules often meet."""

import random

from berth.testing import make_node, make_pod

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
GPU = "example.com/gpu"
NAMESPACES = ("default", "blue", "green")
APPS = ("web", "db", "cache", "job")
IMAGES = {"small:1": 30_000_000, "mid:latest": 400_000_000, "repo:5000/big:2": 1_900_000_000}
NODE_LABELS = {ZONE: ("a", "b", "c", ""), "rack": ("1", "2", "7", "x"), "disk": ("ssd", "hdd")}


def _args(plugin, **args):
    return {"name": plugin, "args": args}


def _weighted(**weights):
    return [{"name": name.replace("gpu", GPU), "weight": each} for name, each in weights.items()]


_SHAPE = [{"utilization": u, "score": s} for u, s in ((10, 0), (43, 9), (90, 2))]
_ADDED = {
    REQUIRED: {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]
    },
    PREFERRED: [
        {"weight": 9, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}}
    ],
}
PROFILES = [
    {"schedulerName": "berth"},
    {
        "schedulerName": "packing",
        "plugins": {
            "filter": {"enabled": [{"name": "InterPodAffinity"}, {"name": "NodeResourcesFit"}]},
            "score": {
                "enabled": [{"name": "TaintToleration"}, {"name": "ImageLocality", "weight": 4}]
            },
        },
        "pluginConfig": [
            _args(
                "NodeResourcesFit",
                scoringStrategy={
                    "type": "MostAllocated",
                    "resources": _weighted(cpu=3, memory=1, gpu=5),
                },
            ),
            _args("NodeResourcesBalancedAllocation", resources=_weighted(cpu=1, memory=1, gpu=1)),
            _args("InterPodAffinity", hardPodAffinityWeight=40),
            _args(
                "PodTopologySpread",
                defaultingType="List",
                defaultConstraints=[
                    {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"},
                    {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"},
                ],
            ),
        ],
    },
    {
        "schedulerName": "shaped",
        "plugins": {"filter": {"disabled": [{"name": "TaintToleration"}]}},
        "pluginConfig": [
            _args(
                "NodeResourcesFit",
                ignoredResourceGroups=["example.com"],
                scoringStrategy={
                    "type": "RequestedToCapacityRatio",
                    "resources": _weighted(cpu=2, memory=1, **{"ephemeral-storage": 4}),
                    "requestedToCapacityRatio": {"shape": _SHAPE},
                },
            ),
            _args(
                "InterPodAffinity", hardPodAffinityWeight=0, ignorePreferredTermsOfExistingPods=True
            ),
            _args("NodeAffinity", addedAffinity=_ADDED),
        ],
    },
]


class Generator(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.serial = 0
        self.node_names = []

    def chance(self, probability):
        return self.random() < probability

    def some(self, make, most=2):
        return [make() for _ in range(self.randint(1, most))]

    def namespace(self, name):
        labels = {"team": self.choice("xy")} if self.chance(0.8) else {}
        return {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": name, "labels": labels},
        }

    def workloads(self):
        """Services and controllers, which decide the default spreading."""
        for namespace in NAMESPACES[:2]:
            for name, selector in ("web", {"app": "web"}), ("front", {"tier": "front"}):
                spec = {"selector": selector, "clusterIP": "None"}
                yield _object("v1", "Service", namespace, name, spec)
            for kind, app in (
                ("ReplicaSet", "cache"),
                ("StatefulSet", "db"),
                ("ReplicationController", "job"),
            ):
                template = {
                    "metadata": {"labels": {"app": app}},
                    "spec": {"containers": [{"name": "main", "image": "app"}]},
                }
                plain = kind == "ReplicationController"
                selector = {"app": app} if plain else {"matchLabels": {"app": app}}
                spec = {"selector": selector, "template": template}
                yield _object("v1" if plain else "apps/v1", kind, namespace, app, spec)

    def node(self, *, images=True):
        name = f"n{len(self.node_names)}"
        self.node_names.append(name)
        allocatable = {
            "cpu": self.choice(["2", "3900m", "8"]),
            "memory": self.choice(["4Gi", "7777Mi", "30G"]),
            "pods": self.choice([4, 12, 30]),
        }
        if self.chance(0.5):
            allocatable |= {GPU: self.randint(0, 4), "ephemeral-storage": "50Gi"}
        node = make_node(
            name, labels=self.node_labels(), allocatable=allocatable, **self.node_spec()
        )
        node["status"]["images"] = [
            {"names": [image], "sizeBytes": size}
            for image, size in IMAGES.items()
            if images and self.chance(0.3)
        ]
        return node

    def node_labels(self):
        return {
            key: self.choice(values) for key, values in NODE_LABELS.items() if self.chance(0.88)
        }

    def node_spec(self):
        effects = ("NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule")
        taints = [
            {"key": key, "value": self.choice("pq"), "effect": self.choice(effects)}
            for key in ("t1", "t2", "t3")
            if self.chance(0.15)
        ]
        return {"taints": taints, "unschedulable": self.chance(0.08)}

    def pod_labels(self):
        labels = {"app": self.choice(APPS)} if self.chance(0.9) else {}
        if self.chance(0.5):
            labels["tier"] = self.choice(["front", "back"])
        return labels

    def pod(self):
        self.serial += 1
        spec = {
            "schedulerName": self.choice(["berth", "berth", "packing", "shaped"]),
            "containers": [self._container(f"c{i}") for i in range(self.choice([1, 1, 2]))],
        }
        affinity = {
            kind: make()
            for kind, make, probability in (
                ("nodeAffinity", self._node_affinity, 0.3),
                ("podAffinity", self._pod_affinity, 0.2),
                ("podAntiAffinity", self._pod_affinity, 0.25),
            )
            if self.chance(probability)
        }
        optional = (
            ("affinity", lambda: affinity, bool(affinity)),
            ("initContainers", self._init_containers, 0.2),
            ("nodeSelector", lambda: {"disk": self.choice(NODE_LABELS["disk"])}, 0.12),
            ("tolerations", lambda: self.some(self._toleration), 0.4),
            ("topologySpreadConstraints", self._spread, 0.35),
        )
        spec |= {field: make() for field, make, probability in optional if self.chance(probability)}
        if self.chance(0.08):
            spec["resources"] = {
                "requests": self.choice([{"cpu": "3"}, {"cpu": "3", "memory": "5Gi"}])
            }
            spec["containers"] = [self._container("c0")]
            spec.pop("initContainers", None)
        if self.chance(0.08):
            spec |= {"runtimeClassName": "heavy", "overhead": HEAVY_RUNTIME["overhead"]["podFixed"]}
        pod = make_pod(
            f"p{self.serial}",
            namespace=self.choice(NAMESPACES[:1] + NAMESPACES),
            labels=self.pod_labels(),
            **spec,
        )
        kind = {"cache": "ReplicaSet", "db": "StatefulSet", "job": "ReplicationController"}.get(
            app := pod["metadata"]["labels"].get("app")
        )
        if kind and self.chance(0.6):
            api_version = "v1" if app == "job" else "apps/v1"
            owner = {
                "apiVersion": api_version,
                "kind": kind,
                "name": app,
                "uid": "u",
                "controller": True,
            }
            pod["metadata"]["ownerReferences"] = [owner]
        return pod

    def resize_status(self, pod):
        """What a kubelet reports part-way through changing the first container's size."""
        status = {
            "name": pod["spec"]["containers"][0]["name"],
            "image": "app",
            "imageID": "",
            "ready": True,
            "restartCount": 0,
            "resources": {"requests": {"cpu": self.choice(["50m", "1"])}},
            "allocatedResources": {"memory": self.choice(["10Mi", "1Gi"])},
        }
        reason = self.choice(["Deferred", "Infeasible"])
        pending = {"type": "PodResizePending", "status": "True", "reason": reason}
        return {"containerStatuses": [status], "conditions": [pending]}

    def _container(self, name):
        requests = {
            resource: self.choice(amounts)
            for resource, amounts, probability in (
                ("cpu", ("0", "100m", "250m", "333m", "0.7", "2100m"), 0.8),
                ("memory", ("0", "64Mi", "500M", "1.5Gi", "100500m"), 0.75),
                ("ephemeral-storage", ("7Gi", "30Gi"), 0.08),
                (GPU, ("1", "2"), 0.08),
            )
            if self.chance(probability)
        }
        limits = {GPU: requests[GPU]} if GPU in requests else {}
        image = self.choice([*IMAGES, "mid", "absent"])
        container = {
            "name": name,
            "image": image,
            "resources": {"requests": requests, "limits": limits},
        }
        if name in ("c0", "i0") and self.chance(0.2):
            port = {
                "containerPort": 80,
                "hostPort": self.choice([80, 81]) + 2 * (name == "i0" and self.chance(0.5)),
            }
            port["protocol"] = self.choice(["TCP", "TCP", "UDP"])
            port["hostIP"] = self.choice(["", "0.0.0.0", "127.0.0.1", "127.0.0.2"])
            container["ports"] = [port]
        return container

    def _init_containers(self):
        return [
            self._container(f"i{index}") | ({"restartPolicy": "Always"} if self.chance(0.5) else {})
            for index in range(self.randint(1, 3))
        ]

    def _toleration(self):
        key = self.choice(["t1", "t2", "t3", "node.kubernetes.io/unschedulable", ""])
        effect = self.choice(["", "", "NoSchedule", "PreferNoSchedule"])
        if key and self.chance(0.5):
            return {"key": key, "operator": "Equal", "value": self.choice("pq"), "effect": effect}
        return {"key": key, "operator": "Exists", "effect": effect}

    def _requirement(self, choices, operators=("In", "In", "NotIn", "Exists", "DoesNotExist")):
        key, operator = self.choice(list(choices)), self.choice(operators)
        values = self.sample(choices[key], self.randint(1, 2)) if "In" in operator else []
        return {"key": key, "operator": operator, "values": values}

    def node_term(self):
        if self.chance(0.04):
            return {}
        if self.chance(0.2):
            fields = self.some(
                lambda: {
                    "key": "metadata.name",
                    "operator": self.choice(["In", "In", "NotIn"]),
                    "values": [self.choice([*self.node_names, "absent"])],
                }
            )
            return {"matchFields": fields}
        if self.chance(0.2):
            comparison = {"key": "rack", "operator": self.choice(["Gt", "Lt"]), "values": ["2"]}
            return {"matchExpressions": [comparison]}
        return {"matchExpressions": self.some(lambda: self._requirement(NODE_LABELS))}

    def _node_affinity(self):
        return self._rules(
            lambda: {"nodeSelectorTerms": self.some(self.node_term)},
            lambda: {"preference": self.node_term()},
        )

    def _pod_affinity(self):
        return self._rules(
            lambda: self.some(self._pod_term, self.choice([1, 2])),
            lambda: {"podAffinityTerm": self._pod_term()},
        )

    def _rules(self, required, preferred):
        rules = {}
        if self.chance(0.55):
            rules[REQUIRED] = required()
        if not rules or self.chance(0.4):
            rules[PREFERRED] = self.some(lambda: {"weight": self.randint(1, 100), **preferred()}, 3)
        return rules

    def _selecting(self):
        if self.chance(0.05):
            return self.choice([{}, {"labelSelector": {}}])
        if self.chance(0.7):
            keys = {"matchLabelKeys": ["tier"]} if self.chance(0.15) else {}
            return {"labelSelector": {"matchLabels": {"app": self.choice(APPS)}}, **keys}
        choices = {"app": APPS, "tier": ("front", "back")}
        return {
            "labelSelector": {"matchExpressions": self.some(lambda: self._requirement(choices))}
        }

    def _pod_term(self):
        term = {"topologyKey": self.choice([HOST, HOST, ZONE, "rack"]), **self._selecting()}
        if self.chance(0.2):
            term["namespaces"] = self.sample(NAMESPACES, self.randint(1, 2))
        if self.chance(0.25):
            term["namespaceSelector"] = self.choice(
                [{}, {"matchLabels": {"team": self.choice("xy")}}]
            )
        return term

    def _spread(self):
        kinds = [(k, w) for k in (HOST, ZONE, "rack") for w in ("DoNotSchedule", "ScheduleAnyway")]
        constraints = []
        for key, when in self.sample(kinds, self.randint(1, 3)):
            constraint = {
                "maxSkew": self.choice([1, 1, 2]),
                "topologyKey": key,
                "whenUnsatisfiable": when,
            }
            for policy in "nodeAffinityPolicy", "nodeTaintsPolicy":
                if self.chance(0.4):
                    constraint[policy] = self.choice(["Honor", "Ignore"])
            if when == "DoNotSchedule" and self.chance(0.25):
                constraint["minDomains"] = self.randint(2, 5)
            constraints.append(constraint | self._selecting())
        return constraints


HEAVY_RUNTIME = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "heavy"},
    "handler": "heavy",
    "overhead": {"podFixed": {"cpu": "120m", "memory": "99Mi"}},
}


def _object(api_version, kind, namespace, name, spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def budget(app, allowed, namespace="default"):
    spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": 1}
    status = {
        "disruptionsAllowed": allowed,
        "currentHealthy": 0,
        "desiredHealthy": 0,
        "expectedPods": 0,
    }
    return _object("policy/v1", "PodDisruptionBudget", namespace, app, spec) | {"status": status}


def priority_class(value, policy="PreemptLowerPriority"):
    name = f"{policy.lower()}-{'minus' if value < 0 else ''}{abs(value)}"
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return header | {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
