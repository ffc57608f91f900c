package servers

import (
	"context"
	"os"
	"path/filepath"
)

// RedisOptions describes a Redis server.
type RedisOptions struct {
	// Dir holds the server's log.
	Dir string
	// Flags are added to the server's command line, such as "--maxmemory", "1mb".
	Flags []string
	// Sentinel, unless empty, is the configuration of a sentinel to start instead.
	Sentinel string
}

// StartRedis starts a server that saves nothing, so it is empty after a restart.
func StartRedis(ctx context.Context, options RedisOptions) (*Server, error) {
	program, err := RedisServer.Find()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	server := &Server{
		program:   program,
		arguments: append([]string{"--bind", loopback, "--dir", options.Dir, "--save", "", "--appendonly", "no"}, options.Flags...),
		logFile:   filepath.Join(options.Dir, "redis.log"),
		readyText: "Ready to accept connections",
	}
	if options.Sentinel != "" {
		config := filepath.Join(options.Dir, "sentinel.conf")
		if err := os.WriteFile(config, []byte(options.Sentinel), 0o600); err != nil {
			return nil, err
		}
		server.arguments, server.readyText = append([]string{config, "--sentinel"}, server.arguments...), "+monitor master"
	}
	if err := server.startOnFreePort(ctx, func(port string) []string { return []string{"--port", port} }); err != nil {
		return nil, err
	}
	return server, nil
}
