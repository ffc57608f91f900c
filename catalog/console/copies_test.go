package console_test

import (
	"testing"
	"time"

	"millrace/client"
)

func TestCopiesShowTheirProgressAndWhatToDo(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	admin := s.visitor("")
	admin.get("/console/copies").says("No table has been copied")
	report := func(c client.Copy) {
		c.Source, c.StartedAt = "lake.ads.slots", s.Now()
		_, err := s.ReportCopy(t.Context(), c)
		must(t, err)
	}
	report(client.Copy{Destination: "cold.ads.killed", State: client.CopySwitching, Switch: true, Sealed: true})
	s.Skip(time.Minute)
	report(client.Copy{Destination: "cold.ads.busy", State: client.CopySending, Files: 4, FilesDone: 1, Bytes: 4 << 20, BytesDone: 1 << 20, BytesPerSecond: 1 << 20, Error: hostile})
	report(client.Copy{Destination: "cold.ads.done", State: client.CopyDone, Verified: &client.Compared{Verdict: client.Match, B: &client.Total{Rows: 1200, Checksum: "c0ffee"}}})
	page := admin.get("/console/copies").says("1.0 MiB of 4.0 MiB, 1 of 4 files", "about 3 s to go", hostile, "1,200 rows on both sides", "Silent", "its sink is waiting")
	if flaw := flaws.FindString(page.source); flaw != "" {
		t.Errorf("the page has %s", flaw)
	}
	admin.post("/console/copies/cold.ads.done/forget")
	admin.get("/console/copies").lacks("1,200 rows")
}
