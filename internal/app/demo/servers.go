package demo

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors/mysql/wire"
	"millrace/examples"
	"millrace/internal/servers"
)

const mysqlTimeout = time.Minute

// serverStage is a real MySQL and Redis.
type serverStage struct{ mysql, redis *servers.Server }

// missingServers names the programs that a serverStage needs and cannot find.
func missingServers() (names []string) {
	for _, program := range []servers.Program{servers.MySQLServer, servers.RedisServer} {
		if _, err := program.Find(); err != nil {
			names = append(names, program.Name)
		}
	}
	return names
}

func startServers(ctx context.Context, dir string) (_ stage, err error) {
	s := &serverStage{}
	defer func() {
		if err != nil {
			s.tearDown()
		}
	}()
	if s.redis, err = servers.StartRedis(ctx, servers.RedisOptions{Dir: filepath.Join(dir, "redis")}); err != nil {
		return nil, err
	}
	if s.mysql, err = servers.StartMySQL(ctx, servers.MySQLOptions{Dir: filepath.Join(dir, "mysql")}); err != nil {
		return nil, err
	}
	return s, s.asRoot(ctx, func(root *wire.Conn) error {
		return runScript(root, examples.AdInventorySchema+examples.AdInventorySeed)
	})
}

func (*serverStage) terms() terms {
	return terms{source: "MySQL", log: "the binlog", change: "statement", answer: "MySQL's own answer", verifies: true}
}

func (s *serverStage) redisAddr() string { return s.redis.Addr }

func (s *serverStage) stopRedis() { s.redis.Kill() }

func (s *serverStage) startRedis(ctx context.Context) error { return s.redis.Restart(ctx) }

func (s *serverStage) topology() string {
	return exampleTopology(exampleMySQL, s.mysql.Addr, exampleRedis, s.redis.Addr)
}

func (s *serverStage) withSession(ctx context.Context, use func(session) error) error {
	return s.asRoot(ctx, func(root *wire.Conn) error {
		if err := root.Exec("USE ads"); err != nil {
			return err
		}
		return use(mysqlSession{root})
	})
}

func (s *serverStage) asRoot(ctx context.Context, use func(root *wire.Conn) error) error {
	root, err := wire.Dial(ctx, wire.Options{Addr: s.mysql.Addr, User: "root", Timeout: mysqlTimeout})
	if err != nil {
		return err
	}
	defer root.Close()
	defer context.AfterFunc(ctx, root.Close)()
	return use(root)
}

func (*serverStage) verify(ctx context.Context, t *tour, out io.Writer) error {
	return t.options.run(ctx, out, "verify", t.job.Topology.Name)
}

func (s *serverStage) invite(t *tour) string {
	t.paragraph("# Resume the campaign, and its slots come back.")
	t.line(`%s --no-defaults -h 127.0.0.1 -P %s -u root ads -e "%s"`, command(servers.MySQLClient), s.mysql.Port(), resumeCampaign)
	t.line("%s -p %s HGETALL %s", command(redisClient), s.redis.Port(), redisKey(followedSlot))
	return followedSlot
}

func (s *serverStage) tearDown() {
	for _, server := range []*servers.Server{s.mysql, s.redis} {
		if server != nil {
			server.Kill()
		}
	}
}

type mysqlSession struct{ root *wire.Conn }

func (s mysqlSession) describe() (string, error) {
	counts, err := s.root.Row("SELECT (SELECT FORMAT(COUNT(*), 0) FROM slots), (SELECT COUNT(*) FROM campaigns), (SELECT COUNT(*) FROM advertisers)")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("MySQL %s has %s ad slots, %s campaigns and %s advertisers, and is being written to.", s.root.Version(), counts[0], counts[1], counts[2]), nil
}

func (s mysqlSession) followedSlots() ([]string, error) {
	ids, err := s.root.Texts("SELECT s.id FROM slots s JOIN campaigns c ON c.id = s.campaign_id WHERE c.advertiser_id = 1 ORDER BY s.id")
	return slices.Concat(ids...), err
}

func (s mysqlSession) make(c change) (string, error) {
	return "mysql>  " + c.statement + ";", s.root.Exec(c.statement)
}

func (s mysqlSession) transact() (bool, error) {
	err := runScript(s.root, examples.AdInventoryTraffic)
	// The user's own transactions may be in the way.
	if code := wire.Code(err); code == mysql.ER_LOCK_DEADLOCK || code == mysql.ER_LOCK_WAIT_TIMEOUT {
		return false, s.root.Exec("ROLLBACK")
	}
	return err == nil, err
}

// runScript runs statements that each end a line with a semicolon.
func runScript(conn *wire.Conn, script string) error {
	for statement := range strings.SplitSeq(strings.TrimSpace(script), ";\n") {
		if err := conn.Exec(statement); err != nil {
			return err
		}
	}
	return nil
}
