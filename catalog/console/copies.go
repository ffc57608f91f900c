package console

import (
	"math"

	"millrace/client"
)

// copyCard is a copy, with what its page says of it.
type copyCard struct {
	client.Copy
	// Tone is a health, for its colour. Left is the seconds that sending will take, or 0 if that is not known.
	Tone    string
	Percent int
	Left    float64
	Speed   int64
	Mine    bool
}

var copyTones = map[string]string{
	client.CopyFollowing: client.Healthy, client.CopyDone: client.Healthy, client.CopySwitched: client.Healthy,
	client.CopyStopped: client.Idle, client.CopyFailed: client.Failing, client.CopySilent: client.Down,
	client.CopySending: client.Loading, client.CopyVerifying: client.Loading, client.CopySwitching: client.Loading,
}

func (v *visit) copies() error {
	copies, err := v.catalog.Copies(v.ctx, v.paging())
	if err != nil {
		return err
	}
	var cards []copyCard
	for _, c := range copies.Items {
		card := copyCard{Copy: c, Tone: copyTones[c.State], Speed: int64(c.BytesPerSecond), Mine: v.me.Answers(c.Team)}
		if card.Percent = 100; c.BytesDone < c.Bytes {
			card.Percent = int(100 * float64(c.BytesDone) / float64(c.Bytes))
		}
		if c.State == client.CopySending && c.BytesPerSecond > 0 {
			card.Left = math.Ceil(float64(c.Bytes-c.BytesDone) / c.BytesPerSecond)
		}
		cards = append(cards, card)
	}
	return v.show("copies", "Copies", facts{"Copies": cards, "Pager": v.pager(copies.Next)})
}

func (v *visit) forgetCopy() error {
	if err := v.catalog.ForgetCopy(v.ctx, v.name()); err != nil {
		return err
	}
	return v.done(link("copies"), "The copy to %s is off the list. Both tables stay.", v.name())
}
