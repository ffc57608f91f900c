package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"millrace/catalog"
	"millrace/catalog/discover"
	"millrace/catalog/rules"
	"millrace/internal/app"
	"millrace/internal/app/api"
)

func newCatalog() *cobra.Command {
	return group("catalog", "Serve a catalog, look things up in one, and say who may use it",
		newServe(), newConnections(), newDiscover(), newSearch(), newShow(), newSample(), newAnnotate(), newLineage(), newImpact(), newUsage(), newReads(),
		newTopologies(), newWorkers(), newHistory(), newComparisons(), newCanaries(), newGet(), newRemove(), newForget(), newTeam(), newToken(), newGrant(), newAudit(), newMerge())
}

// bindSettings adds the flags of a command that may serve a catalog.
func bindSettings(cmd *cobra.Command, settings *catalog.Settings) {
	flags := cmd.Flags()
	settings.DiscoverEvery, settings.PatrolEvery = discover.DefaultEvery, rules.DefaultEvery
	flags.StringVar(&settings.PublicURL, "public-url", "", "where people reach the console, for links in alerts (default: the --listen address)")
	flags.StringVar(&settings.OpenLineageURL, "openlineage", "", "URL of a server that takes OpenLineage events")
	flags.Var((*span)(&settings.DiscoverEvery), "discover-every", "time between two listings of a connection's datasets")
	flags.Var((*span)(&settings.PatrolEvery), "patrol-every", "time between two runs of the rules over all resources")
}

func checkURLs(flags map[string]string) error {
	for name, value := range flags {
		if parsed, err := url.Parse(value); value != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
			return app.Mistake(fmt.Errorf("--%s must start with http:// or https://", name))
		}
	}
	return nil
}

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve the catalog's API, the console and the Iceberg endpoint, and send alerts",
		Long: "It runs no topology. Workers join it with --catalog.", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	var options app.CatalogOptions
	flags := cmd.Flags()
	address := flags.String("listen", defaultAddress, "address to serve at")
	flags.StringVar(&options.Dir, "state", defaultState, "folder for the SQLite file")
	flags.StringVar(&options.Database, "database", "", "keep the catalog in MySQL instead, so that it can have replicas: mysql://USER:${PASSWORD}@HOST:PORT/DATABASE")
	flags.StringVar(&options.Token, "token", "", "token of an admin; without one, whoever calls on loopback is an admin")
	bindSettings(cmd, &options.Settings)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := checkURLs(map[string]string{"public-url": options.PublicURL, "openlineage": options.OpenLineageURL}); err != nil {
			return err
		}
		if options.Dir, err = filepath.Abs(options.Dir); err != nil {
			return err
		}
		listener, err := listen(cmd, *address)
		if err != nil {
			return err
		}
		defer func() { _ = listener.Close() }() // Serving may have closed it.
		if options.Log = logOf(cmd); options.PublicURL == "" {
			options.PublicURL = urlOf(listener, true)
		}
		slog.SetDefault(options.Log)
		opened, err := app.OpenCatalog(cmd.Context(), options)
		if err != nil {
			return err
		}
		options.Log.Info("listening", "address", "http://"+listener.Addr().String())
		ctx, stop := context.WithCancel(cmd.Context())
		var chores sync.WaitGroup
		chores.Go(func() { opened.Run(ctx) })
		err = api.ServeCatalog(ctx, listener, opened.Catalog)
		stop()
		chores.Wait()
		return errors.Join(err, opened.Close())
	}
	return cmd
}

func listen(cmd *cobra.Command, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", address)
	if err != nil {
		return nil, app.Mistake(fmt.Errorf("%w; if another millrace is running, see `millrace status`, or choose another address with --listen", err))
	}
	return listener, nil
}

// urlOf is where a listener is reached: from other machines, or from this one.
func urlOf(listener net.Listener, fromAfar bool) string {
	address := listener.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
		if name, err := os.Hostname(); err == nil && fromAfar {
			host = name
		}
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}
