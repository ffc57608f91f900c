package findings

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

const maxReason = 2000

// change runs work on a finding under the writers' lock, and returns it as it then is.
func (s *Service) change(ctx context.Context, id int64, work func(store.Session, client.RuleFinding) error) (client.RuleFinding, error) {
	err := s.DB.Write(ctx, func(tx store.Session) error {
		f, err := Numbered(tx, id)
		if err != nil {
			return err
		}
		return work(tx, f)
	})
	if err != nil {
		return client.RuleFinding{}, err
	}
	return s.Get(ctx, id)
}

func audit(tx store.Session, actor access.Actor, action string, f client.RuleFinding, detail string) error {
	return actor.Did(tx, action, "finding", strconv.FormatInt(f.ID, 10), "%s on %s %s: %s", f.Rule, f.Kind, f.Resource, detail)
}

// Dispute records an owner's objection. The finding still counts until an admin agrees, or a team could raise its own score.
func (s *Service) Dispute(ctx context.Context, actor access.Actor, id int64, reason string) (client.RuleFinding, error) {
	return s.change(ctx, id, func(tx store.Session, f client.RuleFinding) error {
		if err := actor.NeedsTeam(client.Editor, f.Team, "dispute a finding on "+f.Resource); err != nil {
			return err
		}
		if f.State != client.FindingOpen && f.State != client.FindingDisputed {
			return web.Problemf(http.StatusConflict, "finding %d is %s; only an open one can be disputed", id, f.State)
		}
		return s.dispute(tx, actor, f, reason)
	})
}

func (s *Service) dispute(tx store.Session, actor access.Actor, f client.RuleFinding, reason string) error {
	if reason = strings.TrimSpace(reason); reason == "" || len(reason) > maxReason {
		return web.Problemf(http.StatusBadRequest, "a dispute needs a reason, of up to %d bytes", maxReason)
	}
	dispute := client.Dispute{Reason: reason, By: actor.Name, At: s.Now().UTC()}
	err := tx.Exec("UPDATE findings SET state = ?, disputed_at = ?, dispute = ? WHERE id = ?", client.FindingDisputed, store.Millis(dispute.At), store.JSON(dispute), f.ID)
	return cmp.Or(err, audit(tx, actor, "dispute", f, reason))
}

// Settle answers a dispute. A waived finding stays so until its rule passes, or an admin thinks again.
func (s *Service) Settle(ctx context.Context, actor access.Actor, id int64, ruling client.Ruling) (client.RuleFinding, error) {
	return s.change(ctx, id, func(tx store.Session, f client.RuleFinding) error {
		switch err := actor.Needs(client.Admin, "settle a dispute"); {
		case err != nil:
			return err
		case f.State != client.FindingDisputed && f.State != client.FindingWaived:
			return web.Problemf(http.StatusConflict, "finding %d is %s, and has no dispute to settle", id, f.State)
		case len(ruling.Note) > maxReason:
			return web.Problemf(http.StatusBadRequest, "a note has at most %d bytes", maxReason)
		}
		state, action := client.FindingOpen, "uphold"
		if ruling.Waive {
			state, action = client.FindingWaived, "waive"
		}
		ruling.By, ruling.At, f.Dispute.Ruling = actor.Name, s.Now().UTC(), &ruling
		err := tx.Exec("UPDATE findings SET state = ?, dispute = ? WHERE id = ?", state, store.JSON(f.Dispute), id)
		if err == nil && !ruling.Waive {
			// A webhook that was told of a waiver is to hear of the finding again.
			err = tx.Exec("UPDATE findings SET reported = ? WHERE id = ? AND reported = ?", reportedNothing, id, reportedEnd)
		}
		return cmp.Or(err, audit(tx, actor, action, f, ruling.Note))
	})
}
