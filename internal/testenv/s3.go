package testenv

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"millrace/internal/servers"
)

// The account and the buckets of every S3. The REST catalog keeps its tables in TableBucket.
const (
	S3AccessKey = "lake-key"
	S3SecretKey = "lake-secret"
	S3Region    = "us-east-1"
	S3Bucket    = "files"
	TableBucket = "warehouse"
)

// S3 is a running SeaweedFS: an S3 server, and an Iceberg REST catalog over it.
type S3 struct {
	Endpoint, CatalogURL string

	server *servers.Seaweed
}

// SharedS3 returns the test binary's one server. Its users keep to their own prefixes and namespaces.
func SharedS3(t testing.TB) *S3 {
	t.Helper()
	return share(t, &shared.s3, func(dir string) *S3 {
		server, err := servers.StartSeaweed(context.Background(), servers.SeaweedOptions{Dir: dir, AccessKey: S3AccessKey, SecretKey: S3SecretKey})
		must(t, err)
		s := &S3{Endpoint: "http://" + server.Addr, CatalogURL: "http://" + server.CatalogAddr, server: server}
		// It logs its start before it listens, and listens before it can store.
		Eventually(t, "SeaweedFS to store an object", func() bool {
			s.put(t, "s3", "/"+S3Bucket, "")
			return s.put(t, "s3", "/"+S3Bucket+"/ready", "yes")
		})
		if !s.put(t, "s3tables", "/buckets", `{"name": "`+TableBucket+`"}`) {
			t.Fatal("SeaweedFS made no table bucket")
		}
		return s
	})
}

// Stop shuts the server down, for a test that is its only user.
func (s *S3) Stop(t testing.TB) {
	t.Helper()
	must(t, s.server.Stop())
}

// Start starts a stopped server on the same ports and data.
func (s *S3) Start(t testing.TB) {
	t.Helper()
	must(t, s.server.Restart(context.Background()))
}

// put reports whether a signed request succeeded.
func (s *S3) put(t testing.TB, service, path, body string) bool {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, s.Endpoint+path, strings.NewReader(body))
	must(t, err)
	sum := sha256.Sum256([]byte(body))
	hash := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", hash)
	request.Header.Set("Content-Type", "application/json")
	must(t, signer.NewSigner().SignHTTP(t.Context(), aws.Credentials{AccessKeyID: S3AccessKey, SecretAccessKey: S3SecretKey}, request, hash, service, S3Region, time.Now()))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	_, _ = io.Copy(io.Discard, response.Body)
	must(t, response.Body.Close())
	return response.StatusCode == http.StatusOK
}
