package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// Weed is SeaweedFS, whose one process serves S3 and an Iceberg REST catalog.
var Weed = Program{Name: "weed", Package: "seaweedfs"}

// SeaweedOptions describes a SeaweedFS server.
type SeaweedOptions struct {
	// Dir holds its data and its log.
	Dir string
	// AccessKey and SecretKey are those of its one account.
	AccessKey, SecretKey string
}

// Seaweed is a running SeaweedFS. Its Addr is S3's.
type Seaweed struct {
	*Server
	CatalogAddr string
	// sockets are files that it makes in /tmp, whatever it is told.
	sockets []string
}

// StartSeaweed starts a server without buckets.
func StartSeaweed(ctx context.Context, options SeaweedOptions) (*Seaweed, error) {
	program, err := Weed.Cached()
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		s, err := newSeaweed(program, options)
		if err != nil {
			return nil, err
		}
		if err = s.Restart(ctx); err == nil {
			return s, nil
		}
		s.removeSockets()
		if attempt == portAttempts || !s.logged("address already in use") {
			return nil, err
		}
	}
}

func newSeaweed(program string, options SeaweedOptions) (*Seaweed, error) {
	// It remembers its ports, so each attempt has a folder of its own.
	dir, err := os.MkdirTemp(options.Dir, "")
	if err != nil {
		return nil, err
	}
	s := &Seaweed{Server: &Server{
		program: program, logFile: filepath.Join(dir, "weed.log"), readyText: "Start Iceberg REST Catalog Server",
		arguments: []string{
			"-logtostderr", "server", "-s3", "-dir=" + dir, "-ip=" + loopback, "-ip.bind=" + loopback, "-master.peers=none", "-master.telemetry=false",
			"-volume.max=100", "-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=100MiB", "-volume.preStopSeconds=0",
		},
		prepare: func(cmd *exec.Cmd) {
			cmd.Dir, cmd.Env = dir, []string{"AWS_ACCESS_KEY_ID=" + options.AccessKey, "AWS_SECRET_ACCESS_KEY=" + options.SecretKey, "AWS_EC2_METADATA_DISABLED=true"}
		},
	}}
	listen := func(flag string) (addr, port string) {
		addr, freeErr := FreeAddr()
		_, port, _ = net.SplitHostPort(addr)
		s.arguments, err = append(s.arguments, "-"+flag+"="+port), errors.Join(err, freeErr)
		return addr, port
	}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		addr, port := listen(part + ".port")
		_, grpc := listen(part + ".port.grpc")
		s.Addr, s.sockets = addr, append(s.sockets, fmt.Sprintf("/tmp/seaweedfs-%s-%s.sock", part, port), fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", part, grpc))
	}
	s.CatalogAddr, _ = listen("s3.port.iceberg")
	return s, err
}

// Close kills the server for good.
func (s *Seaweed) Close() {
	s.Kill()
	s.removeSockets()
}

func (s *Seaweed) removeSockets() {
	for _, socket := range s.sockets {
		_ = os.Remove(socket) // Not every part makes both.
	}
}
