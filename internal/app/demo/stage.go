package demo

import (
	"context"
	"io"
	"os"
	"strings"

	"millrace/examples"
)

// stage is a Redis, and a source that holds the example's tables. The tour is the same on each kind.
type stage interface {
	terms() terms
	redisAddr() string
	// stopRedis kills it, and startRedis brings it back at the same address, empty.
	stopRedis()
	startRedis(ctx context.Context) error
	// topology is the example's, pointed at the stage.
	topology() string
	// withSession lends use a session that is cut off when ctx ends.
	withSession(ctx context.Context, use func(session) error) error
	// verify compares both sinks with the source's own answer, and prints the verdicts to out.
	verify(ctx context.Context, t *tour, out io.Writer) error
	// invite prints commands that change or read the stage, and returns a slot that is then in the view.
	invite(t *tour) (slot string)
	// tearDown need not be gentle, as all data is about to be deleted.
	tearDown()
}

// session reads and writes the source's tables, as an application would.
type session interface {
	// describe returns a sentence on what the tables hold.
	describe() (string, error)
	// followedSlots lists the slots of the advertiser that the tour follows.
	followedSlots() ([]string, error)
	// make makes a change, and returns a line that shows it.
	make(c change) (string, error)
	// transact does some random business of the other advertisers. It is not ok if that was turned away.
	transact() (ok bool, err error)
}

// terms are the words in which stages differ.
type terms struct {
	// source is where changes are made, log what they are read from, and change what one is sent as.
	source, log, change string
	// answer is what the sinks are compared with, and verifies says that `millrace verify` does so.
	answer   string
	verifies bool
}

func exampleTopology(addresses ...string) string {
	return withFallbacks(examples.AdInventoryTopology, addresses...)
}

// withFallbacks leaves no variable in an example, so that none in the user's environment can
// turn the demo on a real server. Each pair of addresses is the example's and its replacement.
func withFallbacks(example string, addresses ...string) string {
	replacer := strings.NewReplacer(addresses...)
	return os.Expand(example, func(variable string) string {
		_, fallback, _ := strings.Cut(variable, ":-")
		return replacer.Replace(fallback)
	})
}

// The example's own addresses.
const (
	exampleMySQL = "127.0.0.1:3306"
	exampleRedis = "127.0.0.1:6379"
	exampleKafka = "127.0.0.1:9092"
)
