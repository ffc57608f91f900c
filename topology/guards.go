package topology

import (
	"strconv"
	"strings"
	"time"
)

// MaxDelete is passed by a resync that deletes both over Rows and over this Share of its sink.
type MaxDelete struct {
	Rows  int64
	Share float64
}

// Verify is a sink's schedule of comparisons with its source.
type Verify struct {
	// Every is zero for never.
	Every  time.Duration
	Repair bool
	// At is where the sink asks for it, or zero if it only follows its topology.
	At Pos
}

var verifySection = &section{title: "Verification", options: []option{
	{name: "every", takes: someText, example: "24h", meaning: "the time from the end of one comparison to the start of the next, or `never`"},
	{name: "repair", takes: plain(aFlag), fallback: "false", meaning: "mends a sink that differs, as `millrace verify --repair` does"},
}}

func (m *mapping) maxDelete() MaxDelete {
	v, ok := m.text("max_delete")
	if !ok {
		return MaxDelete{Rows: 10_000, Share: 0.5}
	}
	if number, isShare := strings.CutSuffix(v.Value, "%"); isShare {
		if percent, err := strconv.ParseFloat(number, 64); err == nil && percent >= 0 && percent <= 100 {
			return MaxDelete{Share: percent / 100}
		}
	} else if rows, err := strconv.ParseInt(number, 10, 64); err == nil && rows >= 0 {
		return MaxDelete{Rows: rows}
	}
	m.problems.Add(v.Pos, "max_delete must be a number of rows such as 5000, or a share of the sink from 0%% to 100%%, not %s", v.shown())
	return MaxDelete{}
}

func (m *mapping) verify(inherited Verify) Verify {
	f, found := m.find("verify")
	if !found {
		return inherited
	}
	fields := m.longForm(f, `"verify"`, verifySection)
	if fields == nil {
		return Verify{}
	}
	repair := fields.flag("repair")
	v, ok := fields.text("every")
	if !ok || v.Value == "never" {
		return Verify{}
	}
	every, ok := ParseDuration(v.Value)
	if !ok || every < time.Second {
		m.problems.Add(v.Pos, "verify takes never, or a duration of at least 1s such as 6h or 7d, not %s", v.shown())
	}
	return Verify{Every: every, Repair: repair, At: v.Pos}
}
