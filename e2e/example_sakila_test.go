//go:build servers

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
)

// reportStatement changes any table of the example's views. No two of its names differ only in
// case or accents, since MySQL may then show either.
func reportStatement() func(*rand.Rand) string {
	values := sakilaValues()
	for table, last := range map[string]int{"store": 2, "staff": 2, "country": 109, "category": 16, "actor": 200} {
		values["new "+table], values["any "+table] = between(last+1, last+4), between(1, last+4)
	}
	maps.Copy(values, map[string]func(*rand.Rand) any{
		// The stores' own addresses, cities and countries are among these few, so changes to them show.
		"near address": between(1, 4), "near city": oneOf("300", "576", "463"), "near country": oneOf("8", "20", "50"),
		"genre": oneOf("'Drama'", "'Sports'", "'Noir'", "'Mánga'", "'50%: off'", "CONCAT('Genre ', category_id)", "CONCAT('Kind ', category_id)"),
	})
	return statements(values, slices.Concat(sakilaWrites, []string{
		"INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date) VALUES (<customer>, <store>, <rental>, <n> * 10, '2006-01-01')",
		"UPDATE inventory SET store_id = <any store> WHERE inventory_id = <inventory>",
		"UPDATE inventory SET store_id = <store> WHERE store_id = <new store>",
		"INSERT INTO store (store_id, manager_staff_id, address_id) VALUES (<new store>, <any staff>, <near address>)",
		"UPDATE store SET address_id = <near address> WHERE store_id = <any store>",
		"UPDATE store SET manager_staff_id = <any staff> WHERE store_id = <any store>",
		"DELETE FROM store WHERE store_id = <new store>",
		"INSERT INTO staff (staff_id, first_name, last_name, address_id, store_id, username) VALUES (<new staff>, <word>, <word>, <near address>, <store>, '')",
		"UPDATE staff SET last_name = <word> WHERE staff_id = <any staff>",
		"DELETE FROM staff WHERE staff_id = <new staff>",
		"UPDATE address SET city_id = <near city> WHERE address_id = <near address>",
		"UPDATE city SET city = <word>, country_id = <near country> WHERE city_id = <near city>",
		"INSERT INTO country (country_id, country) VALUES (<new country>, <word>)",
		"UPDATE country SET country = <word> WHERE country_id = <near country>",
		"DELETE FROM country WHERE country_id = <new country>",
		"INSERT INTO category (category_id, name) VALUES (<new category>, <word>)",
		"UPDATE category SET name = <genre> WHERE category_id = <any category>",
		"DELETE FROM category WHERE category_id = <new category>",
		"INSERT INTO film_category (film_id, category_id) VALUES (<film>, <any category>)",
		"UPDATE film_category SET category_id = <any category> WHERE film_id = <film>",
		"DELETE FROM film_category WHERE film_id = <film> OR category_id = <new category> AND <n> > 70",
		"INSERT INTO actor (actor_id, first_name, last_name) VALUES (<new actor>, <word>, <word>)",
		"UPDATE actor SET first_name = <word> WHERE actor_id = <any actor>",
		"DELETE FROM actor WHERE actor_id = <new actor>",
		"INSERT INTO film_actor (actor_id, film_id) VALUES (<any actor>, <film>)",
		"UPDATE film_actor SET actor_id = <any actor> WHERE film_id = <film> ORDER BY actor_id LIMIT 1",
		"DELETE FROM film_actor WHERE film_id = <film> AND actor_id > <any actor>",
	})...)
}

// createViews has MySQL keep the example's SELECTs as views of its own, and lists the sinks as readers of those.
func createViews(e *example) {
	var file struct {
		Views map[string]string
		Sinks map[string]struct{ From, Key, Table string }
	}
	must(e.t, yaml.Unmarshal([]byte(e.read(e.fileName)), &file))
	// In this order, each comes after the view that it reads.
	for _, name := range slices.Sorted(maps.Keys(file.Views)) {
		// MySQL leaves the order open, where millrace goes by value.
		query := strings.Replace(file.Views[name], " SEPARATOR", " ORDER BY CONCAT(actor.first_name, ' ', actor.last_name) SEPARATOR", 1)
		e.exec("CREATE VIEW " + name + " AS " + query)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Sinks)) {
		s := file.Sinks[name]
		e.sinks = append(e.sinks, sink{name: name, from: "sakila." + s.From, key: s.Key, table: s.Table})
	}
}

func TestExampleSakila(t *testing.T) {
	t.Parallel()
	const seed, kills = 4, 20
	e := newExample(t, "sakila")
	e.useMySQL("SAKILA_URL", "sakila")
	e.useCache()
	loadSakila(e.project)
	createViews(e)
	e.wantNoWarning("check")

	writes, random := e.newWriter(seed, reportStatement()), rand.New(rand.NewPCG(seed, 1))
	for _, point := range []string{"mid-snapshot@3", "mid-sink-write/film_cache@1", "mid-sink-write/film_lake@1"} {
		e.killAt(point, writes)
	}
	running := e.start()
	writes.during(e.spawn(nil, "wait", e.name))
	e.kill(running)

	points := []string{"before-state-commit", "after-state-commit", "iceberg-files-written", "iceberg-committed"}
	for i, s := range e.sinks {
		points = append(points, sinkPoints(s, "")[i%3])
	}
	random.Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	cached := slices.DeleteFunc(slices.Clone(e.sinks), func(s sink) bool { return s.key == "" })
	for i, point := range points {
		writes.write(100)
		e.killAt(fmt.Sprintf("%s@%d", point, 1+random.IntN(3)), writes)
		if i%3 == 2 {
			running = e.startLive()
			e.compare(cached...)
			wantNoResync(running)
			changes := running.source().Changes + int64(100+random.IntN(400))
			writes.until("progress", func() bool { return running.source().Changes >= changes })
			e.kill(running)
		}
	}
	if e.kills != kills {
		t.Fatalf("%d kills, want %d", e.kills, kills)
	}

	running = e.startLive()
	e.runScript("changes.sql")
	// Some of these writes join half the payments again, so on a busy machine they could outrun the process for good.
	verifying, enough := e.spawn(nil, "verify", e.file()), writes.transactions+1000
	writes.until("the end of verify", func() bool { return verifying.ended() || writes.transactions >= enough })
	verifying.exits(0)
	e.wait()
	e.compare(e.sinks...)
	wantNoResync(running)
	t.Logf("verify:\n%s", e.verify())
	t.Logf("HGETALL and PyIceberg give MySQL's rows in %d sinks, after %d transactions and %d kills", len(e.sinks), writes.transactions, e.kills)
	writes.wantEveryKindOfChange("payment", "rental", "inventory", "store", "staff", "address", "city", "country", "film", "film_category", "category", "film_actor", "actor")
}
