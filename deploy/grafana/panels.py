"""The kinds of panel that the dashboards are made of, on Grafana's own builders."""

from itertools import count
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | table.Panel | timeseries.Panel
Queries = dict[str, str]  # by legend
Colours = dict[float | None, str]  # by the value at which each begins

_SOURCE = common.DataSourceRef("prometheus", "${datasource}")
_WIDTH = 24


def figure(title: str, about: str, unit: str, queries: Queries, colours: Colours) -> stat.Panel:
    """The present value. An instant query, so that a dead service shows no old figure."""
    steps = [model.Threshold(start, colour) for start, colour in colours.items()]
    named = any("{{" in legend for legend in queries) or len(queries) > 1
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .unit(unit)
        .height(4)
        .targets([query.instant() for query in _targets(queries)])
        .reduce_options(options.ReduceDataOptions().calcs(["last"]))
        .graph_mode(common.BigValueGraphMode.NONE)
        .text_mode(
            common.BigValueTextMode.VALUE_AND_NAME if named else common.BigValueTextMode.VALUE
        )
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def state(title: str, about: str, query: str, *, good: int, words: tuple[str, str]) -> stat.Panel:
    """A gauge that is 0 or 1, with a word for each."""
    results = {
        str(value): model.ValueMappingResult(word, "green" if value == good else "red")
        for value, word in enumerate(words)
    }
    shown = figure(title, about, "none", {title: query}, {None: "text"})
    return shown.mappings([model.ValueMap(results)])


def chart(title: str, about: str, unit: str, queries: Queries) -> timeseries.Panel:
    legend = options.VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
    tooltip = options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI)
    return (
        timeseries.Panel()
        .title(title)
        .description(about)
        .unit(unit)
        .height(8)
        .min(0)
        .fill_opacity(8)
        .targets([query.range() for query in _targets(queries)])
        .legend(legend.display_mode(common.LegendDisplayMode.LIST))
        .tooltip(tooltip.sort(common.SortOrder.DESCENDING).hide_zeros(True))
    )


def listing(title: str, about: str, query: str, *, empty: str) -> table.Panel:
    """The labels of each series, as a row."""
    [target] = _targets({title: query})
    only_labels = {"excludeByName": {"Time": True, "Value": True}}
    return (
        table.Panel()
        .title(title)
        .description(about)
        .height(5)
        .no_value(empty)
        .with_target(target.instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("organize", options=only_labels))
    )


def ranking(title: str, about: str, query: str, *, empty: str) -> table.Panel:
    """The labels and the rate of each series, the highest rate first."""
    [target] = _targets({title: query})
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": "rate"}}
    return (
        table.Panel()
        .title(title)
        .description(about)
        .height(7)
        .unit("percentunit")
        .no_value(empty)
        .with_target(target.expr(f"sort_desc({query})").instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("organize", options=columns))
    )


def board(name: str, since: str, sections: dict[str, list[list[Panel]]]) -> model.Dashboard:
    """Each section is a list of lines, and the panels of a line share its width."""
    others = dashboard.DashboardLink("Sendtrail").type(model.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(f"Sendtrail {name}")
        .uid(f"sendtrail-{name}")
        .tags(["sendtrail"])
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["sendtrail"]).include_vars(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
    )
    ids = count(1)
    for title, lines in sections.items():
        built.with_row(dashboard.Row(title).id(next(ids)))
        for line in lines:
            for panel in line:
                built.with_panel(panel.id(next(ids)).datasource(_SOURCE).span(_WIDTH // len(line)))
    return built.build()


def _targets(queries: Queries) -> list[prometheus.Dataquery]:
    return [
        prometheus.Dataquery().ref_id(letter).datasource(_SOURCE).expr(query).legend_format(legend)
        for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False)
    ]
