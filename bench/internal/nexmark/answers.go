package nexmark

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"millrace/bench/internal/tally"
)

// History is all the events. An id is its index.
type History struct {
	people   []person
	auctions []auction
	bids     []bid
	// arrivals has an entry for each bid.
	arrivals []millis
	sides    []side
}

func (h *History) add(e event) {
	switch value := e.value.(type) {
	case person:
		h.people = append(h.people, value)
	case auction:
		h.auctions = append(h.auctions, value)
	case bid:
		h.bids, h.arrivals = append(h.bids, value), append(h.arrivals, e.arrived)
	case side:
		h.sides = append(h.sides, value)
	}
}

// answers work each query out from the events, with nothing of millrace's.
var answers = map[string]func(*History, tally.Tally){
	"q0": q0, "q1": q1, "q2": q2, "q3": q3, "q4": q4, "q5": q5, "q6": q6, "q7": q7, "q8": q8, "q9": q9, "q10": q10,
	"q12": q12, "q13": q13, "q14": q14, "q15": q15, "q16": q16, "q17": q17, "q18": q18, "q19": q19, "q20": q20, "q21": q21, "q22": q22,
}

// Answer returns a query's rows.
func (h *History) Answer(query string) tally.Tally {
	t := tally.Tally{}
	answers[query](h, t)
	return t
}

const window = 10 * time.Second

func (m millis) floor(span time.Duration) millis { return m - m%millis(span.Milliseconds()) }

func (b bid) day() string { return b.At.time().Format(time.DateOnly) }

func (b bid) euros() string { return big.NewRat(int64(b.Price)*908, 1000).FloatString(3) }

func byPrice(a, b bid) int { return a.Price - b.Price }

func bestFirst(a, b bid) int { return cmp.Or(byPrice(b, a), cmp.Compare(a.At, b.At)) }

func byTime(a, b bid) int { return cmp.Or(cmp.Compare(a.At, b.At), byPrice(a, b)) }

func totalPrice(bids []bid) (total int) {
	for _, b := range bids {
		total += b.Price
	}
	return total
}

func averagePrice(bids []bid) string {
	return big.NewRat(int64(totalPrice(bids)), int64(len(bids))).FloatString(4)
}

func groupBy[K comparable](bids []bid, key func(bid) K) map[K][]bid {
	groups := map[K][]bid{}
	for _, b := range bids {
		k := key(b)
		groups[k] = append(groups[k], b)
	}
	return groups
}

func auctionOf(b bid) int { return b.Auction }

func bidderOf(b bid) int { return b.Bidder }

func q0(h *History, t tally.Tally) {
	add := t.Adder("auction bidder price at extra")
	for _, b := range h.bids {
		add(b.Auction, b.Bidder, b.Price, b.At, b.Extra)
	}
}

func q1(h *History, t tally.Tally) {
	add := t.Adder("auction bidder euros at extra")
	for _, b := range h.bids {
		add(b.Auction, b.Bidder, b.euros(), b.At, b.Extra)
	}
}

func q2(h *History, t tally.Tally) {
	add := t.Adder("auction price")
	for _, b := range h.bids {
		if b.Auction%123 == 0 {
			add(b.Auction, b.Price)
		}
	}
}

func q3(h *History, t tally.Tally) {
	add := t.Adder("auction name city state")
	for _, a := range h.auctions {
		if a.Seller < len(h.people) && a.Category == 10 {
			if p := h.people[a.Seller]; slices.Contains([]string{"OR", "ID", "CA"}, p.State) {
				add(a.ID, p.Name, p.City, p.State)
			}
		}
	}
}

// winners has the best bid that each auction got while it was open, the latest to close first.
func (h *History) winners() (winners []bid) {
	valid := slices.DeleteFunc(slices.Clone(h.bids), func(b bid) bool {
		return b.Auction >= len(h.auctions) || b.At < h.auctions[b.Auction].At || b.At > h.auctions[b.Auction].Expires
	})
	for _, bids := range groupBy(valid, auctionOf) {
		winners = append(winners, slices.MinFunc(bids, bestFirst))
	}
	slices.SortFunc(winners, func(a, b bid) int {
		return cmp.Or(cmp.Compare(h.auctions[b.Auction].Expires, h.auctions[a.Auction].Expires), b.Auction-a.Auction)
	})
	return winners
}

func q4(h *History, t tally.Tally) {
	add := t.Adder("category average")
	for category, sales := range groupBy(h.winners(), func(b bid) int { return h.auctions[b.Auction].Category }) {
		add(category, averagePrice(sales))
	}
}

func q5(h *History, t tally.Tally) {
	const step = 2 * time.Second
	add, counts := t.Adder("since auction bids"), map[millis]map[int]int{}
	for _, b := range h.bids {
		for back := time.Duration(0); back < window; back += step {
			since := b.At.floor(step) - millis(back.Milliseconds())
			if counts[since] == nil {
				counts[since] = map[int]int{}
			}
			counts[since][b.Auction]++
		}
	}
	for since, auctions := range counts {
		most := slices.Max(slices.Collect(maps.Values(auctions)))
		for id, count := range auctions {
			if count == most {
				add(since, id, count)
			}
		}
	}
}

func q6(h *History, t tally.Tally) {
	add := t.Adder("seller average")
	for seller, sales := range groupBy(h.winners(), func(b bid) int { return h.auctions[b.Auction].Seller }) {
		add(seller, averagePrice(sales[:min(len(sales), 10)]))
	}
}

func q7(h *History, t tally.Tally) {
	add := t.Adder("auction bidder price at extra")
	for _, bids := range groupBy(h.bids, func(b bid) millis { return b.At.floor(window) }) {
		highest := slices.MaxFunc(bids, byPrice).Price
		for _, b := range bids {
			if b.Price == highest {
				add(b.Auction, b.Bidder, b.Price, b.At, b.Extra)
			}
		}
	}
}

func q8(h *History, t tally.Tally) {
	add, seen := t.Adder("since id name"), map[int]bool{}
	for _, a := range h.auctions {
		if a.Seller < len(h.people) && !seen[a.Seller] {
			if p := h.people[a.Seller]; p.At.floor(window) == a.At.floor(window) {
				seen[p.ID] = true
				add(p.At.floor(window), p.ID, p.Name)
			}
		}
	}
}

func q9(h *History, t tally.Tally) {
	add := t.Adder("auction item description initial_bid reserve opened expires seller category bidder price at")
	for _, b := range h.winners() {
		a := h.auctions[b.Auction]
		add(a.ID, a.Item, a.Description, a.InitialBid, a.Reserve, a.At, a.Expires, a.Seller, a.Category, b.Bidder, b.Price, b.At)
	}
}

func q10(h *History, t tally.Tally) {
	add := t.Adder("auction bidder price at extra day minute")
	for _, b := range h.bids {
		add(b.Auction, b.Bidder, b.Price, b.At, b.Extra, b.day(), b.At.time().Format("15:04"))
	}
}

func q12(h *History, t tally.Tally) {
	type group struct {
		since  millis
		bidder int
	}
	add, counts := t.Adder("since bidder bids"), map[group]int{}
	for i, b := range h.bids {
		counts[group{h.arrivals[i].floor(window), b.Bidder}]++
	}
	for g, count := range counts {
		add(g.since, g.bidder, count)
	}
}

func q13(h *History, t tally.Tally) {
	add := t.Adder("auction bidder price at label")
	for _, b := range h.bids {
		add(b.Auction, b.Bidder, b.Price, b.At, h.sides[b.Auction%sideRows].Label)
	}
}

func q14(h *History, t tally.Tally) {
	add := t.Adder("auction bidder euros at extra part letters_c")
	for _, b := range h.bids {
		part := "night"
		if hour := b.At.time().Hour(); hour == 7 || hour == 19 {
			part = "twilight"
		} else if hour > 7 && hour < 19 {
			part = "day"
		}
		if b.Price*908 > 1e9 && b.Price*908 < 50e9 {
			add(b.Auction, b.Bidder, b.euros(), b.At, b.Extra, part, strings.Count(b.Extra, "c"))
		}
	}
}

const (
	bidCounts = " bids low_bids middle_bids high_bids"
	allCounts = bidCounts + " bidders low_bidders middle_bidders high_bidders auctions low_auctions middle_auctions high_auctions"
)

// banded gives the values of allCounts.
func banded(bids []bid) []any {
	bands := groupBy(bids, func(b bid) [2]bool { return [2]bool{b.Price >= 10_000, b.Price >= 1_000_000} })
	counts := make([]any, 12)
	for i, some := range [][]bid{bids, bands[[2]bool{}], bands[[2]bool{true}], bands[[2]bool{true, true}]} {
		counts[i], counts[4+i], counts[8+i] = len(some), len(groupBy(some, bidderOf)), len(groupBy(some, auctionOf))
	}
	return counts
}

func q15(h *History, t tally.Tally) {
	add := t.Adder("day" + allCounts)
	for day, bids := range groupBy(h.bids, bid.day) {
		add(append([]any{day}, banded(bids)...)...)
	}
}

func q16(h *History, t tally.Tally) {
	add := t.Adder("day channel minute" + allCounts)
	for day, all := range groupBy(h.bids, bid.day) {
		for channel, bids := range groupBy(all, func(b bid) string { return b.Channel }) {
			add(append([]any{day, channel, slices.MaxFunc(bids, byTime).At.time().Format("15:04")}, banded(bids)...)...)
		}
	}
}

func q17(h *History, t tally.Tally) {
	add := t.Adder("day auction" + bidCounts + " lowest highest average total")
	for day, all := range groupBy(h.bids, bid.day) {
		for id, bids := range groupBy(all, auctionOf) {
			prices := []any{slices.MinFunc(bids, byPrice).Price, slices.MaxFunc(bids, byPrice).Price, averagePrice(bids), totalPrice(bids)}
			add(slices.Concat([]any{day, id}, banded(bids)[:4], prices)...)
		}
	}
}

const bidColumns = "auction bidder price channel url at extra"

func (b bid) values(more ...any) []any {
	return append([]any{b.Auction, b.Bidder, b.Price, b.Channel, b.URL, b.At, b.Extra}, more...)
}

func q18(h *History, t tally.Tally) {
	add := t.Adder(bidColumns)
	for _, bids := range groupBy(h.bids, func(b bid) [2]int { return [2]int{b.Auction, b.Bidder} }) {
		add(slices.MaxFunc(bids, byTime).values()...)
	}
}

func q19(h *History, t tally.Tally) {
	add := t.Adder(bidColumns + " place")
	for _, bids := range groupBy(h.bids, auctionOf) {
		slices.SortFunc(bids, bestFirst)
		for i, b := range bids[:min(len(bids), 10)] {
			add(b.values(i + 1)...)
		}
	}
}

func q20(h *History, t tally.Tally) {
	add := t.Adder(bidColumns + " item description initial_bid reserve opened expires seller category auction_extra")
	for _, b := range h.bids {
		if b.Auction < len(h.auctions) && h.auctions[b.Auction].Category == 10 {
			a := h.auctions[b.Auction]
			add(b.values(a.Item, a.Description, a.InitialBid, a.Reserve, a.At, a.Expires, a.Seller, a.Category, a.Extra)...)
		}
	}
}

func q21(h *History, t tally.Tally) {
	add := t.Adder("auction bidder price channel channel_id")
	for _, b := range h.bids {
		_, id, found := strings.Cut(b.URL, "&channel_id=")
		if major := slices.Index(majorChannels, b.Channel); major >= 0 {
			id, found = fmt.Sprint(major), true
		}
		if found {
			add(b.Auction, b.Bidder, b.Price, b.Channel, id)
		}
	}
}

func q22(h *History, t tally.Tally) {
	add := t.Adder("auction bidder price channel top_folder middle_folder last_folder")
	for _, b := range h.bids {
		folders := strings.Split(strings.TrimPrefix(b.URL, site), "/")
		add(b.Auction, b.Bidder, b.Price, b.Channel, folders[0], folders[1], folders[2])
	}
}
