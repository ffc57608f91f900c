package status

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Held is a resync that waits for a person, since it would delete more than max_delete allows.
type Held struct {
	// Deletes counts the rows that would go, of the Rows that the sink has.
	Deletes int64     `json:"deletes"`
	Rows    int64     `json:"rows"`
	Since   time.Time `json:"since"`
}

func (h Held) String() string {
	return fmt.Sprintf("would delete %s of its %s rows, which is over max_delete", humanize.Comma(h.Deletes), humanize.Comma(h.Rows))
}

// Verification is how a sink's verification on a schedule stands. Its JSON form is a stored format.
type Verification struct {
	// At is when the sink was last compared with its source, or zero if it never was.
	At time.Time `json:"at,omitzero"`
	// Differing counts the keys that were left wrong then, and Repaired those that were mended.
	Differing int64 `json:"differing"`
	Repaired  int64 `json:"repaired,omitempty"`
	// Failures counts the attempts since then that came to no verdict. The last was at FailedAt, with Error.
	Failures int       `json:"failures,omitempty"`
	FailedAt time.Time `json:"failed_at,omitzero"`
	Error    string    `json:"error,omitempty"`
}

// verifyAttempts is how many may fail in a row before someone is told.
const verifyAttempts = 3

// Failed reports whether VerificationFailed holds for it. It may be nil.
func (v *Verification) Failed() bool {
	return v != nil && (v.Differing > 0 || v.Failures >= verifyAttempts)
}

// Summary is for one that has Failed, of the sink with this label.
func (v *Verification) Summary(label string) string {
	if v.Differing > 0 {
		return fmt.Sprintf("%s differed from its source in %s of its keys", label, humanize.Comma(v.Differing))
	}
	return fmt.Sprintf("%s could not be verified, %d times in a row", label, v.Failures)
}

func ofVerification(name, help string, value func(*Verification) float64) Metric {
	return ofSomeSinks(name, help, func(s Sink) (float64, bool) {
		if s.Verification == nil || s.Verification.At.IsZero() {
			return 0, false
		}
		return value(s.Verification), true
	})
}

var repairMetrics = []Metric{
	ofSink("millrace_sink_paused", "1 while the sink is paused, or its resync waits for consent.", false, func(s Sink) float64 { return one(s.State == Paused) }),
	ofSomeSinks("millrace_resync_held_deletes", "Rows that a resync would delete, while it waits for consent.", func(s Sink) (float64, bool) {
		if s.Held == nil {
			return 0, false
		}
		return float64(s.Held.Deletes), true
	}),
	ofVerification("millrace_verify_timestamp_seconds", "When a sink with a `verify` schedule was last compared with its source, as a Unix time.", func(v *Verification) float64 { return float64(v.At.Unix()) }),
	ofVerification("millrace_verify_differing_keys", "Keys that this comparison left wrong.", func(v *Verification) float64 { return float64(v.Differing) }),
	ofVerification("millrace_verify_repaired_keys", "Keys that it found wrong and mended.", func(v *Verification) float64 { return float64(v.Repaired) }),
}
