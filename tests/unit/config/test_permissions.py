from contextlib import suppress

import pytest

from berth.config.load import load_configuration, parse_configuration
from berth.config.permissions import needed_permissions
from berth.config.schema import API_VERSION, KIND
from berth.framework import PODS, ApiError, Call, Plugin, Point
from berth.testing import Harness, make_node, make_pod


def described(configuration, **options):
    return {str(p): users for p, users in needed_permissions(configuration, **options).items()}


def test_the_fewest_plugins_need_the_fewest_permissions():
    enabled = [{"name": "PrioritySort"}, {"name": "DefaultBinder"}]
    configuration = parse_configuration(
        {
            "apiVersion": API_VERSION,
            "kind": KIND,
            "leaderElection": {"leaderElect": False},
            "profiles": [
                {"plugins": {"multiPoint": {"disabled": [{"name": "*"}], "enabled": enabled}}}
            ],
        }
    )

    assert set(described(configuration, serving=False)) == {
        *("list pods", "watch pods", "list nodes", "watch nodes"),
        *("get pods", "patch pods/status", "create pods/binding"),
        *("create events.events.k8s.io", "patch events.events.k8s.io"),
    }


def test_each_permission_names_what_needs_it():
    configuration = load_configuration(None, election={"leader_elect": True})

    needs = described(configuration, config_map=("ops", "settings"))

    assert needs["delete pods"] == ["DefaultPreemption"]
    writers = ["scheduling", "Gang", "DynamicResources", "DefaultPreemption"]
    assert needs["patch pods/status"] == writers
    assert needs["patch resourceclaims.resource.k8s.io/status"] == ["DynamicResources"]
    assert needs["watch namespaces"] == ["InterPodAffinity"]
    assert needs["create tokenreviews.authentication.k8s.io"] == ["serving"]
    assert needs["update leases.coordination.k8s.io berth in kube-system"] == ["leader election"]
    assert needs["create leases.coordination.k8s.io in kube-system"] == ["leader election"]
    assert needs["watch configmaps settings in ops"] == ["--config-map"]


class Marker(Plugin):
    api_version = 1
    extension_points = frozenset({Point.PRE_BIND})

    async def pre_bind(self, attempt):
        with suppress(ApiError):
            patch = {"status": {"message": "marked"}}
            await self.context.api.patch(PODS, attempt.pod, patch, subresource="status")


@pytest.mark.parametrize("calls", [(), [Call("patch", PODS)], [Call("get", PODS, "status")]])
async def test_an_undeclared_request_fails_the_test_even_if_the_plugin_hides_it(calls):
    harness = Harness(type("Mine", (Marker,), {"calls": calls}))
    harness.put(make_node("n"))

    with pytest.raises(AssertionError, match=r"'Mine' called api\.patch on pods/status"):
        await harness.schedule(make_pod("p"))


async def test_a_declared_request_is_carried_out():
    harness = Harness(type("Mine", (Marker,), {"calls": [Call("patch", PODS, "status")]}))
    harness.put(make_node("n"))

    await harness.schedule(make_pod("p"))

    assert harness.get(make_pod("p"))["status"]["message"] == "marked"
