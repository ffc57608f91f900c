package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

const (
	// neededCommands is all that a sink of either format runs, once connected.
	neededCommands = "+eval +evalsha +scan +pttl +del +hmget +hgetall +hset +pexpire +get +set +mset +select +info"
	// listingCommands is what it also runs on a cluster.
	listingCommands = "+cluster|nodes +cluster|getkeysinslot"
)

// rightsScript lists the commands that this user may not run on the record or on a row's key.
// It declares no key, so that any node runs it.
var rightsScript = goredis.NewScript(`
local record, key, format, expires, clustered = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1', ARGV[5] == '1'
local denied = {}
local function need(command, ...)
  if not redis.acl_check_cmd(command, ...) then denied[#denied + 1] = command end
end
if not redis.acl_check_cmd then return redis.error_reply('ERR unknown command redis.acl_check_cmd') end
need('EVAL', '', '0')
need('SCAN', '0')
need('HMGET', record, 'field')
need('HGETALL', record)
need('PTTL', key)
need('DEL', key)
if format == 'hash' then
  need('HSET', key, 'field', '')
  if expires then need('PEXPIRE', key, '1') end
else
  need('HSET', record, 'field', '')
  need('GET', key)
  need(expires and 'SET' or 'MSET', key, '')
end
if clustered then
  need('GET', record)
  need('SET', record, '')
  need('ASKING')
  need('CLUSTER', 'NODES')
  need('CLUSTER', 'GETKEYSINSLOT', '0', '1')
end
return denied`)

// Check implements connectors.Sink. A server that is down or read-only gives a connectors.Retry.
func (s *Sink) Check(ctx context.Context) error {
	if err := s.checkPrimary(ctx); err != nil {
		return err
	}
	access := s.checkRights(ctx)
	if access == nil {
		_, access = s.readOwnRecord(ctx)
	}
	if connectors.IsRetry(access) {
		return access
	}
	return errors.Join(access, s.checkEviction(ctx, "this sink's keys", s.ttl > 0))
}

func (s *Sink) checkRights(ctx context.Context) error {
	return s.checkScript(ctx, rightsScript, "for the sink's keys", s.recordKey, s.keys.template.sample(), s.formatName, s.ttl > 0, s.mode == cluster)
}

// checkScript runs a script that lists denied commands. Each node has rights of its own.
func (d *deployment) checkScript(ctx context.Context, script *goredis.Script, where string, arguments ...any) error {
	return d.onPrimaries(ctx, func(primary *goredis.Client) error {
		denied, err := script.Run(ctx, primary, nil, arguments...).StringSlice()
		if err != nil || len(denied) == 0 {
			return d.classify(err)
		}
		return &connectors.SetupError{
			Cause:  fmt.Sprintf("%s does not let this user run %s %s", d.describe(primary), strings.Join(denied, ", "), where),
			Remedy: d.grantRemedy,
		}
	})
}

// describe names one of the primaries for people.
func (d *deployment) describe(primary *goredis.Client) string {
	if d.mode == cluster {
		return "the Redis node at " + primary.Options().Addr
	}
	return d.server()
}

// commandsScript is given a key and then calls, and lists those that this user may not run on it.
// A call is a command and the arguments that follow its key.
var commandsScript = goredis.NewScript(`
if not redis.acl_check_cmd then return redis.error_reply('ERR unknown command redis.acl_check_cmd') end
local denied = {}
for _, call in ipairs({unpack(ARGV, 2)}) do
  local words = {}
  for word in string.gmatch(call, '%S+') do words[#words + 1] = word end
  if not redis.acl_check_cmd(words[1], ARGV[1], unpack(words, 2)) then denied[#denied + 1] = words[1] end
end
return denied`)

// checkCommands refuses a server that is not a primary, or does not allow calls such as "HGET field" on a key.
func (d *deployment) checkCommands(ctx context.Context, key string, calls ...any) error {
	if err := d.checkPrimary(ctx); err != nil {
		return err
	}
	return d.checkScript(ctx, commandsScript, "on "+key, append([]any{key}, calls...)...)
}
