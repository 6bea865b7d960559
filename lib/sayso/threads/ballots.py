"""The votes on one wait, and the verdict that they come to."""

from typing import Literal, NamedTuple

from sayso.data import present
from sayso.messages import Settlement, Wait
from sayso.principal import Principal
from sayso.threads.records import Voted


class Vote(NamedTuple):
    cast: Voted
    at: float
    #: How many messages the thread had.
    seen: int


class Verdict(NamedTuple):
    status: Literal["approved", "denied", "expired", "answered", "superseded"]
    #: What the wait will hold, once a run has taken it in.
    settlement: Settlement
    #: How many messages the thread had.
    seen: int


class Ballot(NamedTuple):
    #: Those that count: an edit voids the ones before it.
    votes: tuple[Vote, ...] = ()
    voided: tuple[Vote, ...] = ()
    #: The latest vote that edited the arguments.
    edit: Voted | None = None
    #: How many edits have left the approval open.
    revision: int = 0
    #: Once there is one, it never changes.
    verdict: Verdict | None = None

    def with_vote(self, wait: Wait, vote: Vote) -> "Ballot":
        cast = vote.cast
        if cast.granted is None:
            return Ballot(
                (vote,), verdict=Verdict("answered", Settlement("resolved", cast.data), vote.seen)
            )
        if cast.input is None:
            ballot = self._replace(votes=(*self.votes, vote))
        else:
            ballot = self._replace(votes=(vote,), voided=(*self.voided, *self.votes), edit=cast)
        votes, edit = ballot.votes, ballot.edit
        if cast.granted and len(votes) < wait.count:
            return ballot._replace(revision=self.revision + (edit is cast))
        resolution = present(granted=cast.granted, reason=cast.reason, input=edit and edit.input)
        if cast.granted:
            approvers = [each.cast.by.model_dump(mode="json", exclude_none=True) for each in votes]
            resolution.update(approvers=approvers, decided_at=vote.at)
            resolution.update(present(remember=all(each.cast.remember for each in votes) or None))
        status: Literal["approved", "denied"] = "approved" if cast.granted else "denied"
        return ballot._replace(
            verdict=Verdict(status, Settlement("resolved", resolution), vote.seen)
        )

    def withdrawn(self, seen: int) -> "Ballot":
        return self._replace(verdict=Verdict("superseded", Settlement("cancelled"), seen))

    @property
    def makes_a_grant(self) -> bool:
        is_approved = self.verdict is not None and self.verdict.status == "approved"
        return is_approved and all(vote.cast.remember for vote in self.votes)

    def has_heard(self, person: Principal) -> bool:
        return self.last_vote_of(person) is not None

    def last_vote_of(self, person: Principal) -> Vote | None:
        """Whether or not it still counts."""
        votes = reversed((*self.voided, *self.votes))
        return next((vote for vote in votes if vote.cast.by.identity == person.identity), None)

    def vote_of(self, person: Principal) -> Vote | None:
        return next((vote for vote in self.votes if vote.cast.by.identity == person.identity), None)


NO_VOTES = Ballot()
