package nexmark

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"time"
)

// The topics.
const (
	personTopic  = "person"
	auctionTopic = "auction"
	bidTopic     = "bid"
	sideTopic    = "side"
)

// Nexmark's proportions: each round of events is a person, three auctions and 46 bids.
const (
	round            = 50
	auctionsPerRound = 3
	// One auction and two people are hot, until this many newer ones have come.
	hotSpell = 100
	// The others are picked from the latest so many, and from a few that are yet to come.
	openAuctions, activePeople, yetToCome = 100, 1000, 10

	firstCategory, categories = 10, 5
	minorChannels             = 10_000
	sideRows                  = 10_000
	// One event in ten happened up to this many events before its place in the stream.
	disorder = 100
	// longestAuction is the interval in the view valid_bids.
	longestAuction = 10 * time.Second
)

const site = "https://example.com/"

// opening is shortly before midnight, so that even a short run sees a day end.
var opening = time.Date(2024, time.May, 31, 23, 59, 30, 0, time.UTC)

var (
	firstNames    = []string{"Ada", "Bo", "Chidi", "Dara", "Emil", "Farah", "Goro", "Hana"}
	lastNames     = []string{"Abara", "Berg", "Cruz", "Dietz", "Endo", "Faye", "Gill"}
	cities        = []string{"Tucson", "Fresno", "Boise", "Eugene", "Tacoma", "Casper"}
	states        = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	majorChannels = []string{"Apple", "Google", "Facebook", "Baidu"}
)

// millis is a time as a count since 1970.
type millis int64

func (m millis) time() time.Time { return time.UnixMilli(int64(m)).UTC() }

func (m millis) String() string { return m.time().Format("2006-01-02T15:04:05.000") }

func (m millis) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

type person struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Email string `json:"email"`
	Card  string `json:"card"`
	City  string `json:"city"`
	State string `json:"state"`
	At    millis `json:"at"`
	Extra string `json:"extra"`
}

type auction struct {
	ID          int    `json:"id"`
	Item        string `json:"item"`
	Description string `json:"description"`
	InitialBid  int    `json:"initial_bid"`
	Reserve     int    `json:"reserve"`
	At          millis `json:"at"`
	Expires     millis `json:"expires"`
	Seller      int    `json:"seller"`
	Category    int    `json:"category"`
	Extra       string `json:"extra"`
}

type bid struct {
	Auction int    `json:"auction"`
	Bidder  int    `json:"bidder"`
	Price   int    `json:"price"`
	Channel string `json:"channel"`
	URL     string `json:"url"`
	At      millis `json:"at"`
	Extra   string `json:"extra"`
}

type side struct {
	ID    int    `json:"id"`
	Label string `json:"label"`
}

// event is one record. Its value is a person, an auction, a bid or a side.
type event struct {
	topic   string
	arrived millis
	value   any
}

// Stream decides the events.
type Stream struct {
	Seed uint64
	// Events counts all but the side table's rows, and Rate is how many fall in a second of event time.
	Events, Rate int
}

type generator struct {
	Stream
	*rand.Rand
	// letters is what all random text is cut from.
	letters          string
	channels, urls   []string
	people, auctions int
	// offered keeps bids from tying on both time and price, so that each ranking has one answer.
	offered map[offer]bool
}

type offer struct {
	at    millis
	price int
}

// all gives the side table, and then the events in their order of arrival.
func (w Stream) all() iter.Seq[event] {
	return func(yield func(event) bool) {
		g := newGenerator(w)
		for id := range sideRows {
			if !yield(event{sideTopic, g.timeOf(0), side{id, g.text(12)}}) {
				return
			}
		}
		for n := range w.Events {
			if !yield(g.event(n)) {
				return
			}
		}
	}
}

func newGenerator(w Stream) *generator {
	g := &generator{Stream: w, Rand: rand.New(rand.NewPCG(w.Seed, 0)), offered: map[offer]bool{}}
	letters := make([]byte, 1<<20)
	for i := range letters {
		letters[i] = 'a' + byte(g.IntN(26))
	}
	g.letters = string(letters)
	for i := range len(majorChannels) + minorChannels {
		channel := fmt.Sprint("channel-", i)
		url := site + fmt.Sprintf("%s/%s/%s/item.htm?query=1", g.text(5), g.text(5), g.text(5))
		if i < len(majorChannels) {
			channel = majorChannels[i]
		} else if i%10 != 0 {
			url += fmt.Sprint("&channel_id=", i)
		}
		g.channels, g.urls = append(g.channels, channel), append(g.urls, url)
	}
	return g
}

func (g *generator) event(n int) event {
	arrived := g.timeOf(n)
	at := arrived
	if g.IntN(10) == 0 {
		at = g.timeOf(n - g.IntN(disorder))
	}
	switch place := n % round; {
	case place == 0:
		return event{personTopic, arrived, g.person(at)}
	case place <= auctionsPerRound:
		return event{auctionTopic, arrived, g.auction(at)}
	}
	return event{bidTopic, arrived, g.bid(at)}
}

func (g *generator) timeOf(n int) millis { return millis(opening.UnixMilli() + int64(n*1000/g.Rate)) }

func (g *generator) person(at millis) person {
	g.people++
	home := g.IntN(len(states))
	return person{
		ID: g.people - 1, Name: firstNames[g.IntN(len(firstNames))] + " " + lastNames[g.IntN(len(lastNames))],
		Email: g.text(7) + "@example.com", Card: fmt.Sprintf("%016d", g.Int64N(1e16)),
		City: cities[home], State: states[home], At: at, Extra: g.text(120),
	}
}

func (g *generator) auction(at millis) auction {
	g.auctions++
	// On average it lasts while openAuctions more open.
	longest := min(2*openAuctions*round/auctionsPerRound*1000/g.Rate, int(longestAuction.Milliseconds()))
	initial := g.price()
	return auction{
		ID: g.auctions - 1, Item: g.text(20), Description: g.text(80), InitialBid: initial, Reserve: initial + g.price(),
		At: at, Expires: at + 1 + millis(g.IntN(max(longest, 1))),
		Seller: g.pick(g.people, activePeople, 0.75, 0), Category: firstCategory + g.IntN(categories), Extra: g.text(340),
	}
}

func (g *generator) bid(at millis) bid {
	channel := g.IntN(len(majorChannels))
	if g.IntN(2) == 0 {
		channel = len(majorChannels) + g.IntN(minorChannels)
	}
	price := g.price()
	for g.offered[offer{at, price}] {
		price++
	}
	g.offered[offer{at, price}] = true
	return bid{
		Auction: g.pick(g.auctions, openAuctions, 0.5, 0), Bidder: g.pick(g.people, activePeople, 0.75, 1), Price: price,
		Channel: g.channels[channel], URL: g.urls[channel], At: at, Extra: g.text(68),
	}
}

// pick chooses among the ids below count. The hot one is the nth of its spell.
func (g *generator) pick(count, latest int, hotShare float64, nth int) int {
	if g.Float64() < hotShare {
		return (count-1)/hotSpell*hotSpell + nth
	}
	latest = min(latest, count)
	return count - latest + g.IntN(latest+yetToCome)
}

// price is in cents, and as likely to be in one power of ten as in another.
func (g *generator) price() int { return int(100 * math.Pow(10, 6*g.Float64())) }

// text is within a fifth of the given length.
func (g *generator) text(length int) string {
	length += g.IntN(2*(length/5)+1) - length/5
	start := g.IntN(len(g.letters) - length)
	return g.letters[start : start+length]
}
