"""A sizing report, for a terminal."""

from collections import defaultdict

from berth.phrases import counted, some
from berth.terminal import Terminal
from berth.tools.size.report import Report

# Above this gap, it is worth saying where the rest of the money goes.
_WIDE_GAP = 0.03
_MOST_ROWS = 10
_PACK = "Try a profile that packs, such as config/bin-packing.yaml."


def print_report(report: Report) -> None:
    out = Terminal()
    _print_blocked(out, report)
    bought = sum(each.count for each in report.buy)
    steps = [f"buy {counted(bought, 'node')}"] * bool(bought)
    steps += [f"remove {counted(len(report.remove), 'node')}"] * bool(report.remove)
    action = " and ".join(steps) or "change nothing"
    price = f"{_money(report.hourly_price)} an hour"
    if report.nodes != bought:
        price += f" for {counted(report.nodes, 'node')}"
    if report.present_hourly_price and steps:
        price += f", against {_money(report.present_hourly_price)} now"
    is_partial = any(not each.losses for each in report.blocked)
    out.line(
        f"{f'For the other pods, {action}' if is_partial else action.capitalize()}: {price}.",
        "bold",
    )
    if report.buy:
        pools = any(each.node_pool for each in report.buy)
        out.line()
        out.table(
            ["type", "zone", *["NodePool"] * pools, ">count", ">each", ">an hour"],
            (
                [
                    p.type,
                    p.zone or "-",
                    *[p.node_pool] * pools,
                    f"{p.count:,}",
                    _money(p.hourly_price),
                    _money(p.hourly_price * p.count),
                ]
                for p in report.buy
            ),
        )
    out.line()
    if report.remove:
        out.line(f"Remove {some(report.remove, 20)}.")
    _print_staying(out, report)
    _print_quality(out, report)


def _print_blocked(out: Terminal, report: Report) -> None:
    for each in report.blocked[:_MOST_ROWS]:
        when = f" after the loss of {some(each.losses, 3)}" if each.losses else ""
        pods = counted(len(each.pods), "pod")
        out.line(f"No purchase was found to help {pods} of {each.workload}{when}.", "bold red")
        out.line(f"  {each.reason}")
    if more := report.blocked[_MOST_ROWS:]:
        out.line(f"The same goes for {some((each.workload for each in more), len(more))}.")
    for other in report.uncounted:
        name = f"{other.namespace}/{other.name}".lstrip("/")
        out.line(f"Not counted: {other.kind} {name} may make pods, as {other.reason}.", "yellow")
    if report.blocked or report.uncounted:
        out.line()


def _print_staying(out: Terminal, report: Report) -> None:
    by_reason = defaultdict(list)
    for each in report.staying:
        by_reason[each.reason].append(each.node)
    for reason, nodes in list(by_reason.items())[:_MOST_ROWS]:
        out.line(f"Keep {some(nodes)}: {reason.rstrip('.')}.")
    if more := sum(map(len, list(by_reason.values())[_MOST_ROWS:])):
        out.line(f"Keep {counted(more, 'more node')}, for reasons that -o json lists.")


def _print_quality(out: Terminal, report: Report) -> None:
    if report.gap <= 0:
        out.line("No fleet costs less.")
    else:
        bound = _money(report.lower_bound)
        out.line(f"No fleet costs less than {bound}, and this one is {report.gap:.1%} above that.")
    if (packed := report.packed_hourly_price) is not None:
        out.line(
            f"A fleet at {_money(packed)} passes every filter, but the scorers do not pack the "
            f"pods that tightly. --packed shows it. {_PACK}"
        )
    elif report.gap > _WIDE_GAP and report.proof.chosen_by == "scheduler":
        out.line(f"The bound allows any packing, and this fleet suits the scorers' own. {_PACK}")
    if (single := report.single_type) is None:
        if report.buy:
            out.line("No single instance type was found that runs these pods.")
    else:
        share = single.saving / single.hourly_price
        saves = f"This saves {_money(single.saving)} ({share:.1%})." if share > 0 else ""
        counts = {single.type: single.count} | single.others
        nodes = " and ".join(f"{count:,} of {kind}" for kind, count in counts.items())
        fleet = f"{nodes} at {_money(single.hourly_price)} an hour"
        out.line(f"With the best single type, it would be {fleet}. {saves}".strip())
    proof = report.proof
    losses = f", and again after the loss of each of {counted(proof.losses, report.survive or '')}"
    placed = counted(proof.pods_placed, "pod")
    out.line(f"The engine placed {placed} on it{losses * bool(proof.losses)}.", "dim")
    if proof.chosen_by == "solver":
        out.line(
            "Each pod was steered to a node, which -o json lists. Left to its scorers, the "
            "scheduler may leave pods pending on this fleet.",
            "yellow",
        )


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 10 else f"{amount:.4f}".removesuffix("0").removesuffix("0")
