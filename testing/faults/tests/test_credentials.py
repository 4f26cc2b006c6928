"""Requests with a credential that is not their caller's, and secrets that are shown."""

from dataclasses import replace

from faults.records import Call, Credential, Status
from faults.tests.case import CheckerCase


class Requests(CheckerCase):
    def send(self, secret: str, **which: object) -> None:
        self.history.change(self.history.find(Credential, **which), secret=secret)

    def test_an_approved_call_with_another_callers_secret(self) -> None:
        self.send("secret-cy1", job="job2")
        self.assert_caught("credentials", "for job2, of ada, and had the secret of cy")

    def test_a_poll_after_a_takeover_with_the_shared_secret(self) -> None:
        self.send("secret-shared", job="job6", replica=1)
        self.assert_caught("credentials", "for job6, of cy, and had the secret of nobody")

    def test_a_request_with_no_secret(self) -> None:
        self.send("", job="job2")
        self.assert_caught("credentials", "had no known secret")

    def test_a_request_that_served_no_task(self) -> None:
        self.history.records.append(Credential("", 5, 0, "GET /", "secret-ada"))
        self.assert_caught("credentials", "served no caller's task")

    def test_a_callers_old_secret_is_still_its_own(self) -> None:
        self.history.records.append(Credential("job6", 60.55, 1, "GET /files", "secret-cy1"))
        self.assert_holds()


class Leaks(CheckerCase):
    def test_a_secret_in_its_owners_task(self) -> None:
        self.history.end_with("broken", Status("failed", 35, "receipt-job8 for secret-cy1"))
        self.assert_caught("credentials", "task broken shows the secret of cy")

    def test_a_secret_in_an_error(self) -> None:
        self.history.find(Call, outcome="UNAVAILABLE").detail = "Bearer secret-shared"
        self.assert_caught("credentials", "shows the secret of nobody")

    def test_a_secret_in_a_webhook_post(self) -> None:
        post = self.history.post(2)
        seen = replace(post.sighting, shown=Status("working", 10, "secret-ada"))
        self.history.change(post, sighting=seen)
        self.assert_caught("credentials", "webhook job1 shows the secret of ada")


class Coverage(CheckerCase):
    def test_a_run_in_which_no_job_met_a_rotation(self) -> None:
        self.history.change(self.history.find(Credential, secret="secret-cy2"), secret="secret-cy1")
        self.assert_caught("coverage", "rotated secret")

    def test_a_run_in_which_no_secret_came_back(self) -> None:
        self.history.end_with("refused", Status("failed", 47.2, "429: receipt-0"))
        self.assert_caught("coverage", "secret that the API sent back")
