"""The published runs as Markdown: a section on each study's page, and docs/results.md."""

import dataclasses
import posixpath
import re
from collections.abc import Iterable, Sequence

from sbias.reporting.results import Claim, Results
from sbias.reporting.tables import Table, anchor, escape_markdown
from sbias.reporting.terminal import data_text
from sbias.reporting.verdicts import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED

BUILD = "python -m sbias.reporting.ledger build"
INDEX = "docs/results.md"
_START = f"<!-- Start of the published runs. `{BUILD}` rewrites this section. -->"
_END = "<!-- End of the published runs. -->"
_INTRODUCTION = f"""# Results

An index of the published runs. Each run's figures, command and hardware are on its study's page.
[Findings](findings.md) has the main claims on one page.

This page is generated from `results/` by `{BUILD}`.
See [Publishing a run](running.md#publishing-a-run) to add one."""
_HOW_TO_READ = """## Published runs

Each number is a mean over seeds, followed by its confidence interval: 95%, unless a rule says more.
`last` is the end of training, and `val` is the checkpoint chosen on validation data. `oracle` is
the best test result, and so an upper bound.
[Claims and verdicts]({running}#claims-and-verdicts) explains how a claim is judged."""


@dataclasses.dataclass(frozen=True)
class PublishedRun:
    name: str  # of its folder under results/
    results: Results
    note: str  # its NOTE.md
    page: str  # the page that shows it, from the root of the checkout

    def link(self, from_page: str) -> str:
        page = "" if from_page == self.page else _relative(self.page, from_page)
        return f"{page}#{anchor(self.name)}"

    def file_link(self, file: str, from_page: str) -> str:
        return _relative(f"results/{self.name}/{file}", from_page)


def topic(name: str, results: Results) -> str:
    """A run's study, unless the run is named after something else, as waterbirds_dinov2 is."""
    return results.experiment if name.startswith(results.experiment) else name.split("_")[0] or name


def index_page(runs: Sequence[PublishedRun]) -> str:
    """A line for each run. A run whose study has no page is shown here in full."""
    claims = [claim for run in runs for claim in run.results.claims]
    blocks = [_INTRODUCTION, "## Verdicts", f"Claims in all runs: {_tally(claims)}."]
    for run in runs:
        blocks.append(f"## {escape_markdown(run.name)}")
        if run.page == INDEX:
            blocks += _run_blocks(run)
            continue
        line = f"[{_title(run)}]({run.link(INDEX)})"
        blocks.append(f"{line}: {_tally(run.results.claims)}." if run.results.claims else line)
    return _joined(blocks) + "\n"


def with_runs(text: str, page: str, runs: Sequence[PublishedRun]) -> str:
    """A study's page with these runs as its generated section. The rest of the text stays."""
    before, _, generated = text.partition(_START)
    after = generated.partition(_END)[2]
    section = []
    if runs:
        section = [_START, _HOW_TO_READ.format(running=_relative("docs/running.md", page))]
        for run in runs:
            section += [f"### {escape_markdown(run.name)}", *_run_blocks(run)]
        section.append(_END)
    return _joined([before.rstrip(), *section, after.strip()]) + "\n"


def has_runs(text: str) -> bool:
    return _START in text


def _run_blocks(run: PublishedRun) -> list[str]:
    results = run.results
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", results.command))])
    notes = [f"Data: {data_text(results.data)}", *results.notes]
    notes.append(f"Commit: {results.commit or 'not recorded'}.")
    primary = [claim for claim in results.claims if claim.primary]
    others = [claim for claim in results.claims if not claim.primary]
    tables = [table.markdown() for table in results.tables]
    pictures = [_picture(run, figure) for figure in results.figures]
    return [
        f"**{_title(run)}** ({escape_markdown(results.preset)} preset; "
        f"[all measurements]({run.file_link('results.json', run.page)}))",
        run.note,
        f"{fence}sh\n{results.command}\n{fence}",
        *pictures[:1],
        *tables[:1],
        _claims_table(primary),
        _folded(f"Claims that are not primary here ({len(others)})", [_claims_table(others)]),
        _folded("More tables and figures", [*tables[1:], *pictures[1:]]),
        _folded("Data and notes", ["\n".join(f"- {escape_markdown(note)}" for note in notes)]),
    ]


def _title(run: PublishedRun) -> str:
    return escape_markdown(run.results.title or run.results.experiment)


def _tally(claims: Sequence[Claim]) -> str:
    if len(claims) == 1 or (claims and all(claim.answer for claim in claims)):
        return "; ".join(claim.label.lower() for claim in claims)
    verdicts = [claim.verdict for claim in claims]
    kinds = (REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE)
    return ", ".join(f"{verdicts.count(kind)} {kind}" for kind in kinds)


def _claims_table(claims: Sequence[Claim]) -> str:
    body = []
    for claim in claims:
        verdict = f"{claim.label}. {claim.remark}" if claim.remark else claim.label
        rule = claim.details.get("rule", "")
        body.append([claim.statement, claim.published, claim.measured, rule, verdict])
    header = ["Claim", "Published", "Measured", "Rule", "Verdict"]
    return Table("", header, body).markdown() if body else ""


def _picture(run: PublishedRun, figure: dict[str, str]) -> str:
    title, caption = escape_markdown(figure["title"]), escape_markdown(figure["caption"])
    alternative = re.sub(r"[\[\]]", "", title)
    image = f"![{alternative}]({run.file_link(figure['file'], run.page)})"
    return _joined([image, f"**{title}.** {caption}".strip()])


def _folded(title: str, blocks: Sequence[str]) -> str:
    if not any(blocks):
        return ""
    return _joined([f"<details><summary>{title}</summary>", *blocks, "</details>"])


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def _relative(file: str, from_page: str) -> str:
    return posixpath.relpath(file, posixpath.dirname(from_page)).replace(" ", "%20")
