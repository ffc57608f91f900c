package redis

import (
	"context"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

// hello needs no rights, unlike INFO.
func hello(ctx context.Context, server *goredis.Client) (_ mode, replica bool, _ error) {
	command := goredis.NewMapStringInterfaceCmd(ctx, "hello")
	err := server.Process(ctx, command)
	kind, _ := command.Val()["mode"].(string)
	return mode(kind), command.Val()["role"] == "replica", err
}

// checkMode refuses a server of another kind than the URL says, and reports whether it is a replica.
func (d *deployment) checkMode(ctx context.Context) (replica bool, err error) {
	var found mode
	err = d.onPrimaries(ctx, func(primary *goredis.Client) (err error) {
		found, replica, err = hello(ctx, primary)
		return d.classify(err)
	})
	switch {
	case err == nil && d.mode == standalone && found == cluster:
		return false, d.wrongMode(cluster, "")
	case err == nil && found == sentinel:
		return false, d.wrongMode(sentinel, d.onlyMaster(ctx, d.options.Username, d.options.Password))
	case err == nil, connectors.IsRetry(err):
		return replica, err
	}
	// The URL's account or database may have been refused because they are meant for another server.
	seed := d.seedClient("", "")
	defer seed.Close()
	if found, _, helloErr := hello(ctx, seed); helloErr == nil && found != d.mode && found != "" {
		return false, d.wrongMode(found, d.onlyMaster(ctx, "", ""))
	}
	return false, err
}

func (d *deployment) seedClient(user, password string) *goredis.Client {
	options := *d.options
	options.Username, options.Password, options.DB = user, password, 0
	return goredis.NewClient(&options)
}

// onlyMaster returns the name of the one primary that the first seed watches, or else a placeholder.
func (d *deployment) onlyMaster(ctx context.Context, user, password string) string {
	seed := d.seedClient(user, password)
	defer seed.Close()
	masters := goredis.NewMapStringStringSliceCmd(ctx, "sentinel", "masters")
	if seed.Process(ctx, masters) != nil || len(masters.Val()) != 1 {
		return "NAME"
	}
	return masters.Val()[0]["name"]
}

// checkPrimary refuses a server that cannot be written.
func (d *deployment) checkPrimary(ctx context.Context) error {
	switch replica, err := d.checkMode(ctx); {
	case !replica:
		return err
	case d.mode == standalone:
		return connectors.Retry(fmt.Errorf("%s is a replica; put the primary's address in the URL", d.server()))
	}
	return connectors.Retry(fmt.Errorf("%s led to a replica, as it may during a failover", d.server()))
}
