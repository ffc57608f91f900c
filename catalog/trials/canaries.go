package trials

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// DefaultWatch is how long a canary must run well, unless it is told.
const DefaultWatch = 10 * time.Minute

const (
	shortestWatch = time.Second
	longestWatch  = 7 * 24 * time.Hour
)

// Digest stands for a file's text, however it was saved. It is empty if the catalog would not take the file, as for a secret in it.
func Digest(text string) string {
	doc, err := topology.ReadDocument("", []byte(text))
	if err != nil || len(doc.Secrets()) > 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(doc.Text()))
	return hex.EncodeToString(sum[:12])
}

// Replaced returns the topology that a plan changes, and the version that it replaces, or why it cannot be a canary's.
func Replaced(plan client.Plan, watch time.Duration) (name string, version int, _ error) {
	if watch < shortestWatch || watch > longestWatch {
		return "", 0, web.NewProblem(http.StatusBadRequest, "a canary is watched for at least a second, and at most 7 days")
	}
	if at := slices.IndexFunc(plan.Steps, func(s client.Step) bool { return s.Kind == client.KindConnection }); at >= 0 {
		return "", 0, web.Problemf(http.StatusBadRequest, "the file changes the connection %s, which a fall-back would not undo; apply that first, in a file of its own", plan.Steps[at].Name)
	}
	at := slices.IndexFunc(plan.Steps, func(s client.Step) bool { return s.Kind == client.KindTopology && s.Action == client.Update })
	if at < 0 {
		return "", 0, web.NewProblem(http.StatusBadRequest, "a canary replaces a topology that is applied, and the file replaces none; apply it without --canary")
	}
	return plan.Steps[at].Name, plan.Steps[at].Version - 1, nil
}

// Apply stores a file that matched the version which it replaces, and in the same transaction begins its probation.
func (s *Service) Apply(ctx context.Context, actor access.Actor, request client.CanaryRequest) (answer client.CanaryPlan, err error) {
	compared, err := s.Comparison(ctx, request.Comparison)
	switch {
	case err != nil:
		return answer, err
	case compared.Verdict != client.Match:
		return answer, web.Problemf(http.StatusConflict, "the verdict of comparison %d is %q, and a canary needs a match", compared.ID, compared.Verdict)
	case compared.Digest == "" || compared.Digest != Digest(request.Text):
		return answer, web.Problemf(http.StatusConflict, "comparison %d was of another text; compare this one", compared.ID)
	}
	watch := cmp.Or(time.Duration(min(request.WatchSeconds, 2*longestWatch.Seconds())*float64(time.Second)), DefaultWatch)
	check := func(plan client.Plan) error {
		name, version, err := Replaced(plan, watch)
		if err == nil && (name != compared.Topology || version != compared.Version) {
			err = web.Problemf(http.StatusConflict, "the file would replace version %d of %s, and was compared with %s; compare it again", version, name, compared.A)
		}
		return err
	}
	begin := func(tx store.Session, plan client.Plan) (err error) {
		if err := check(plan); err != nil {
			return err
		}
		answer.Canary, err = s.begin(tx, actor, compared, watch)
		return err
	}
	if answer.Plan, err = s.Registry.Within(begin).Apply(ctx, actor, request.Application); err == nil && !answer.Applied && len(answer.Mistakes) == 0 {
		err = check(answer.Plan)
	}
	return answer, err
}

func (s *Service) begin(tx store.Session, actor access.Actor, compared client.Comparison, watch time.Duration) (*client.Canary, error) {
	applied, err := registry.Current(tx, client.KindTopology, compared.Topology)
	if err != nil {
		return nil, err
	}
	now := s.Now().UTC()
	p := probation{CheckedAt: now, Canary: client.Canary{
		Topology: applied.Name, Owner: applied.Owner, Version: applied.Version, Comparison: compared.ID, State: client.CanaryWatching,
		Reason: waitingForWorker, WatchSeconds: watch.Seconds(), By: actor.Name, At: now,
	}}
	before, err := s.Health.Sight(tx, p.Topology, 0, now)
	if err != nil {
		return nil, err
	}
	for _, trouble := range before.Troubles {
		if trouble.Part != "" {
			p.Excused = append(p.Excused, trouble.Key())
		}
	}
	if p.ID, err = tx.Insert("INSERT INTO canaries (topology, pending, turn, record) VALUES (?, 1, 0, ?)", p.Topology, store.JSON(p)); err != nil {
		return nil, err
	}
	return &p.Canary, actor.Did(tx, "canary", client.KindTopology, p.Topology, "version %d is on probation for %s, after comparison %d", p.Version, watch, compared.ID)
}

func canaryFields(c *client.Canary) []any { return []any{store.JSON(c), &c.ID} }

func hide(actor access.Actor, c *client.Canary) {
	if actor.NeedsTeam(client.Viewer, c.Owner, "") != nil {
		c.Error = ""
	}
}

// Canary returns one.
func (s *Service) Canary(ctx context.Context, actor access.Actor, id int64) (c client.Canary, _ error) {
	found, err := s.DB.Read(ctx).Scan("SELECT record, id FROM canaries WHERE id = ?", store.Args{id}, canaryFields(&c)...)
	if hide(actor, &c); err == nil && !found {
		err = web.Problemf(http.StatusNotFound, "there is no canary %d", id)
	}
	return c, err
}

// Canaries lists a topology's, or all.
func (s *Service) Canaries(ctx context.Context, actor access.Actor, name string, paging client.Paging) (client.Page[client.Canary], error) {
	statement, args := newest("canaries", name)
	page, err := store.NewestFirst(s.DB.Read(ctx), paging, statement, args, canaryFields, func(c client.Canary) int64 { return c.ID })
	for i := range page.Items {
		hide(actor, &page.Items[i])
	}
	return page, err
}
