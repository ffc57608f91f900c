package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// Each kind of secret starts in its own way, so that a scanner can find one that has leaked.
const (
	tokenPrefix   = "mrt_"
	sessionPrefix = "mrs_"
	TicketPrefix  = "mrk_"
)

const (
	sessionLife = 12 * time.Hour
	ticketLife  = time.Minute
)

// Service keeps teams, tokens and grants.
type Service struct {
	db *store.DB
	// root is the digest of the process's own token, or empty.
	root          string
	lastDirectory atomic.Pointer[Directory]
}

// New returns one. A rootToken, unless empty, is an admin's, and loopback then needs a token too.
func New(db *store.DB, rootToken string) *Service {
	s := &Service{db: db}
	if rootToken != "" {
		s.root = digestOf(rootToken)
	}
	return s
}

func digestOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// IsToken reports whether a secret has the form of a catalog's token or session.
func IsToken(secret string) bool {
	return strings.HasPrefix(secret, tokenPrefix) || strings.HasPrefix(secret, sessionPrefix)
}

var (
	errNeedsToken = web.NewProblem(http.StatusUnauthorized, "the catalog wants a token; give it with --token or MILLRACE_TOKEN, or as `Authorization: Bearer TOKEN`")
	errBadToken   = web.NewProblem(http.StatusUnauthorized, "the token is wrong, revoked or expired; an admin can make another with `millrace catalog token create`")
)

// Identify recognises a request's caller.
func (s *Service) Identify(r *http.Request) (Actor, error) {
	secret := web.Bearer(r)
	// A proxy on this machine makes every caller look local.
	proxied := r.Header.Get("Forwarded")+r.Header.Get("X-Forwarded-For") != ""
	switch digest := digestOf(secret); {
	case subtle.ConstantTimeCompare([]byte(digest), []byte(s.root)) == 1:
		return Root, nil
	case IsToken(secret):
		return s.holderOf(s.db.Read(r.Context()), digest)
	case secret != "":
		return Actor{}, errBadToken
	case s.root == "" && web.IsLocal(r) && !proxied:
		return Local, nil
	}
	return Actor{}, errNeedsToken
}

func (s *Service) holderOf(read store.Session, digest string) (actor Actor, _ error) {
	// A session holds the digest of its token.
	if _, err := read.Scan("SELECT token FROM passes WHERE digest = ? AND expires_at > ?", store.Args{digest, store.Millis(time.Now())}, &digest); err != nil {
		return actor, err
	}
	if s.root != "" && digest == s.rootMark() {
		return Root, nil
	}
	found, err := read.Scan("SELECT name, team, role FROM tokens WHERE digest = ?", store.Args{digest}, &actor.Name, &actor.Team, &actor.Role)
	if err == nil && !found {
		err = errBadToken
	}
	if err == nil && !actor.IsAdmin() {
		actor.directory, err = s.directory(read)
	}
	return actor, err
}

func issue(tx store.Session, prefix, token, request string, life time.Duration) (client.Secret, error) {
	now := time.Now()
	pass := client.Secret{Secret: prefix + rand.Text(), ExpiresAt: now.Add(life).UTC()}
	if err := tx.Exec("DELETE FROM passes WHERE expires_at < ?", store.Millis(now)); err != nil {
		return pass, err
	}
	return pass, tx.Exec("INSERT INTO passes VALUES (?, ?, ?, ?)", digestOf(pass.Secret), token, request, store.Millis(pass.ExpiresAt))
}

// OpenSession returns a secret that stands for the token that actor has shown.
func (s *Service) OpenSession(ctx context.Context, actor Actor, shown string) (session client.Secret, err error) {
	if shown == "" || strings.HasPrefix(shown, sessionPrefix) {
		return session, web.NewProblem(http.StatusBadRequest, "only a token opens a session; send one as `Authorization: Bearer TOKEN`")
	}
	token := digestOf(shown)
	if actor == Root {
		token = s.rootMark()
	}
	err = s.db.Write(ctx, func(tx store.Session) error {
		if session, err = issue(tx, sessionPrefix, token, "", sessionLife); err != nil {
			return err
		}
		return actor.Did(tx, "sign in", "token", actor.Name, "")
	})
	return session, err
}

// rootMark ties a session to the process's token. That one is chosen by a person and may be weak, so
// too little of its digest is stored to test a guess by.
func (s *Service) rootMark() string { return "root:" + s.root[:4] }

// CloseSession ends the session that has this secret, if there is one.
func (s *Service) CloseSession(ctx context.Context, secret string) error {
	return s.db.Write(ctx, func(tx store.Session) error { return tx.Exec("DELETE FROM passes WHERE digest = ?", digestOf(secret)) })
}

// IssueTicket vouches for one request to a worker, and logs that unless action is empty.
func (s *Service) IssueTicket(ctx context.Context, actor Actor, request, action, topology string) (ticket client.Secret, err error) {
	err = s.db.Write(ctx, func(tx store.Session) error {
		if ticket, err = issue(tx, TicketPrefix, "", request, ticketLife); err != nil || action == "" {
			return err
		}
		return actor.Did(tx, action, client.KindTopology, topology, "")
	})
	return ticket, err
}

// Redeem uses a ticket up.
func (s *Service) Redeem(ctx context.Context, ticket client.Ticket) error {
	return s.db.Write(ctx, func(tx store.Session) error {
		found, err := tx.Change("DELETE FROM passes WHERE digest = ? AND token = '' AND request = ? AND expires_at > ?", digestOf(ticket.Secret), ticket.Request, store.Millis(time.Now()))
		if err == nil && !found {
			err = web.NewProblem(http.StatusForbidden, "the catalog issued no such ticket for this request, or it is used or expired")
		}
		return err
	})
}

// Tokens lists them.
func (s *Service) Tokens(ctx context.Context, actor Actor, paging client.Paging) (client.Page[client.Token], error) {
	if err := actor.Needs(client.Admin, "list tokens"); err != nil {
		return client.Page[client.Token]{}, err
	}
	return store.ByName(s.db.Read(ctx), paging, "SELECT name, team, role, created_at FROM tokens WHERE name > ? ORDER BY name", nil,
		func(t *client.Token) []any { return []any{&t.Name, &t.Team, &t.Role, store.Time(&t.CreatedAt)} }, func(t client.Token) string { return t.Name })
}

// CreateToken makes one.
func (s *Service) CreateToken(ctx context.Context, actor Actor, holder client.Identity) (client.Secret, error) {
	secret := client.Secret{Secret: tokenPrefix + rand.Text()}
	err := s.asAdmin(ctx, actor, "create a token", func(tx store.Session) error {
		if err := checkName(holder.Name, "token"); err != nil {
			return err
		}
		taken, err := tx.Scan("SELECT 1 FROM tokens WHERE name = ?", store.Args{holder.Name}, new(int))
		switch {
		case err != nil:
		case taken, holder.Name == Root.Name, holder.Name == Local.Name:
			err = web.Problemf(http.StatusConflict, "the name %s is taken; choose another, or revoke that token first", holder.Name)
		case !slices.Contains(roles, holder.Role):
			err = web.Problemf(http.StatusBadRequest, "unknown role %q%s", holder.Role, topology.Suggest(holder.Role, roles))
		case holder.Team != "":
			_, err = TeamNamed(tx, holder.Team)
		case holder.Role != client.Admin:
			err = web.NewProblem(http.StatusBadRequest, "only an admin's token may have no team; name one")
		}
		if err != nil {
			return err
		}
		if err := tx.Exec("INSERT INTO tokens VALUES (?, ?, ?, ?, ?)", holder.Name, holder.Team, holder.Role, digestOf(secret.Secret), store.Millis(time.Now())); err != nil {
			return err
		}
		return actor.Did(tx, "create", "token", holder.Name, "%s", strings.TrimSuffix(holder.Role+" in "+holder.Team, " in "))
	})
	return secret, err
}

// RevokeToken ends one, and so its sessions.
func (s *Service) RevokeToken(ctx context.Context, actor Actor, name string) error {
	return s.asAdmin(ctx, actor, "revoke a token", func(tx store.Session) error {
		found, err := tx.Change("DELETE FROM tokens WHERE name = ?", name)
		if err != nil {
			return err
		}
		if !found {
			return web.Problemf(http.StatusNotFound, "there is no token %q; see `millrace catalog token list`", name)
		}
		return actor.Did(tx, "revoke", "token", name, "")
	})
}
