package main

import (
	"fmt"
	"os"
	"path/filepath"
	"text/tabwriter"

	"millrace/internal/servers"
)

const invitation = `
The console is at %[1]s, and MySQL is being written to. In another terminal:

  export MILLRACE_SERVER=%[1]s PATH=%[2]q
  millrace status
  millrace verify %[3]s

  # Pause a campaign, and its advertiser has 100 slots fewer.
  redis-cli -p %[4]s HGETALL advertiser:1
  mysql --no-defaults -h 127.0.0.1 -P %[5]s -u root ads -e "UPDATE campaigns SET status = 'paused' WHERE id = 1"

  # Kill a worker, and the others take its tasks. Without -9 it hands them over.
  kill -9 %[6]d

  # Edit the topology.
  millrace apply %[7]s

Ctrl-C stops everything, and removes its folder.
`

func invite(f *fleet, s *stores) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNAME\tPROCESS\tADDRESS\tLOG")
	for _, m := range f.members {
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", m.name, m.process.PID(), m.url, m.logFile)
	}
	table.Flush()
	lastWorker := f.members[len(f.members)-1]
	fmt.Printf(invitation, f.catalogURL(), searchPath(f.program), exampleName, s.redis.Port(), s.mysql.Port(), lastWorker.process.PID(), f.topologyFile())
}

// searchPath is a PATH that finds millrace, and the clients that lie beside their servers.
func searchPath(program string) string {
	path := filepath.Dir(program)
	for _, server := range []servers.Program{servers.MySQLServer, servers.RedisServer} {
		if found, err := server.Find(); err == nil {
			path += ":" + filepath.Dir(found)
		}
	}
	return path + ":$PATH"
}
