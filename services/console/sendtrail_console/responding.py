"""Running a view for a person who is signed in, and showing what came of it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl

import psycopg
from aiohttp import web

from sendtrail.domain.access import activity
from sendtrail.domain.access.answers import AnswerKey
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.installation import read_installation
from sendtrail_console.context import Page, Redirect, RequestContext, View, url
from sendtrail_console.forms import in_words, text_fields
from sendtrail_console.rendering import render
from sendtrail_console.submissions import Result, Submission


@dataclass(frozen=True)
class Responder:
    context: RequestContext
    key: AnswerKey  # of this person in this browser
    views: Mapping[tuple[str, str], View]
    around: Mapping[str, object]  # values for every template
    describe_failure: Callable[[str], str]

    def page(self, page: Page) -> web.Response:
        mode = read_installation(self.context.db).mode
        return html_response(page, {**self.around, "context": self.context, "mode": mode})

    def show(self, view: View, query: Mapping[str, str]) -> web.Response:
        context = self.context
        if not context.offers(context.path):
            return self.page(problem(404, "There is no such page."))
        if (entry := query.get("done", "")).isdecimal() and len(entry) < 19:
            own = activity.list_activity(context.db, 1, entry=int(entry), name=context.caller.name)
            context.forms.done = next(iter(list(own)), None)
            context.forms.is_repeated = "repeated" in query
        try:
            return self._respond(_run(view, context))
        except SendtrailError as error:
            return self._mark_filter(view, error) or self._problem(error)

    def show_result(self) -> web.Response:
        try:
            found = Submission.find(self.context.db, self.key, self.context.text("id") or "")
            return web.Response(text=found.page(), content_type="text/html")
        except RefusedError as error:
            return self._problem(error)

    def submit(self, view: View, token: str | None) -> web.Response:
        """A form with no token acts each time. That suits a preview."""
        try:
            if token:
                return self._submit_once(view, token)
            return self._respond(_run(view, self.context))
        except SendtrailError as error:
            return self._show_form_again(error)

    def _submit_once(self, view: View, token: str) -> web.Response:
        context = self.context
        submission = Submission.of_form(context.db, self.key, token, context.path, context.fields)
        if first := submission.claim():
            is_told = "done=" in first.location
            return redirect(first.location + ("&repeated=1" if is_told else ""))
        try:
            answer = _run(view, context)
            if isinstance(answer, Redirect):
                result = Result(answer.to)
            elif context.activity_ids and answer.status == 200:
                result = Result(url("/result", id=submission.id.hex()), self.page(answer).text)
            else:
                submission.release()
                return self.page(answer)
        except SendtrailError:
            submission.release()
            raise
        except Exception:
            with suppress(psycopg.Error):
                submission.abandon()
            raise
        submission.save(result)
        return redirect(result.location)

    def _show_form_again(self, error: SendtrailError) -> web.Response:
        context, (status, message) = self.context, self._describe(error)
        path, _, query = context.forms.page.partition("?")
        origin = replace(context, path=path, fields=text_fields(dict(parse_qsl(query))))
        context.forms.refuse(error, context.fields, context.path).message = message
        with suppress(SendtrailError):
            page = _run(self.views["GET", path], origin) if context.offers(path) else None
            if isinstance(page, Page):
                return replace(self, context=origin).page(replace(page, status=status))
        context.forms.refusal = None
        return self.page(problem(status, message, context.fields))

    def _mark_filter(self, view: View, error: SendtrailError) -> web.Response | None:
        """Show the page without the filters at fault, and mark the first of them."""
        if not isinstance(error, RefusedError):
            return None
        context, forms = self.context, self.context.forms
        first = refusal = forms.refuse(error, context.fields, None)
        # An id says which page is meant, and is no filter.
        while names := [name for name in context.fields if refusal.is_of(name) and name != "id"]:
            rest = {name: text for name, text in context.fields.items() if name not in names}
            try:
                page = _run(view, context := replace(context, fields=rest))
            except SendtrailError as another:
                refusal = forms.refuse(another, rest, None)
                continue
            forms.refusal = first
            if isinstance(page, Page):
                response = replace(self, context=context).page(replace(page, status=error.status))
                if first.is_marked:
                    return response
            break
        forms.refusal = None
        return None

    def _respond(self, answer: Page | Redirect) -> web.Response:
        return redirect(answer.to) if isinstance(answer, Redirect) else self.page(answer)

    def _problem(self, error: SendtrailError) -> web.Response:
        return self.page(problem(*self._describe(error)))

    def _describe(self, error: SendtrailError) -> tuple[int, str]:
        if isinstance(error, RefusedError):
            return error.status, str(error)
        return 503, self.describe_failure(str(error))


def _run(view: View, context: RequestContext) -> Page | Redirect:
    try:
        return view(context)
    except OverflowError, psycopg.DataError:
        raise RefusedError("invalid_request", "A value is out of range.") from None


def problem(status: int, message: str, typed: Mapping[str, str] | None = None) -> Page:
    """`typed` is shown, so that the text of a form that cannot be sent is not lost."""
    values = {"message": in_words(message), "status": status, "typed": typed or {}}
    return Page("problem.html", values, status)


def html_response(page: Page, around: Mapping[str, object]) -> web.Response:
    html = render(page.template, {**around, **page.values})
    return web.Response(text=html, status=page.status, content_type="text/html")


def redirect(to: str) -> web.Response:
    return web.Response(status=303, headers={"Location": to})
