//go:build servers

package e2e

import (
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"millrace/internal/testenv"
)

const paymentsView = `SELECT p.payment_id, p.amount, p.payment_date, CONCAT(c.first_name, ' ', c.last_name) AS customer, c.email,
		a.address, a.address2, a.district, ci.city, r.rental_date, r.return_date, i.store_id,
		f.title, f.rating, f.release_year, f.special_features, p.amount - f.rental_rate AS surcharge, f.last_update
	FROM shop.payment p
	JOIN shop.customer c ON c.customer_id = p.customer_id
	JOIN shop.address a ON a.address_id = c.address_id
	JOIN shop.city ci ON ci.city_id = a.city_id
	LEFT JOIN shop.rental r ON r.rental_id = p.rental_id
	LEFT JOIN shop.inventory i ON i.inventory_id = r.inventory_id
	LEFT JOIN shop.film f ON f.film_id = i.film_id`

var sakilaTables = []string{"payment", "customer", "address", "city", "rental", "inventory", "film"}

// sakilaStatement changes any of the joined tables. Each has a few new ids beyond Sakila's own,
// which come, are referred to, and go; the foreign keys refuse a delete while they are referred to.
func sakilaStatement() func(*rand.Rand) string { return statements(sakilaValues(), sakilaWrites...) }

func sakilaValues() map[string]func(*rand.Rand) any {
	values := map[string]func(*rand.Rand) any{
		"n": between(1, 99), "minute": between(0, 500000), "store": between(1, 2),
		"word": oneOf("'Åsa'", "'MARY'", "'O''Neil'", "'東京'", "''"), "rating": oneOf("NULL", "'G'", "'PG-13'", "'NC-17'"),
	}
	for table, last := range map[string]int{"payment": 16049, "customer": 599, "address": 605, "city": 600, "rental": 16049, "inventory": 4581, "film": 1000} {
		old, added := between(1, last), between(last+1, last+60)
		values["new "+table] = added
		values[table] = func(random *rand.Rand) any { return pick(random, old, old, old, added)(random) }
	}
	return values
}

var sakilaWrites = []string{
	"INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date) VALUES (<customer>, <store>, <rental>, <n> / 10, '2006-01-01' + INTERVAL <minute> MINUTE)",
	"UPDATE payment SET amount = <n> / 10 WHERE payment_id = <payment>",
	"UPDATE payment SET customer_id = <customer>, rental_id = <rental> WHERE payment_id = <payment>",
	"UPDATE payment SET rental_id = NULL WHERE payment_id = <payment>",
	"DELETE FROM payment WHERE payment_id = <payment>",
	"INSERT INTO customer (customer_id, store_id, first_name, last_name, address_id, create_date) VALUES (<new customer>, <store>, <word>, <word>, <address>, '2006-02-14')",
	"UPDATE customer SET first_name = <word>, email = NULL WHERE customer_id = <customer>",
	"UPDATE customer SET address_id = <address> WHERE customer_id = <customer>",
	"DELETE FROM customer WHERE customer_id = <new customer>",
	"INSERT INTO address (address_id, address, district, city_id, phone, location) VALUES (<new address>, <word>, <word>, <city>, '', POINT(<n>, <n>))",
	"UPDATE address SET address2 = <word>, district = <word> WHERE address_id = <address>",
	"UPDATE address SET city_id = <city> WHERE address_id = <address>",
	"DELETE FROM address WHERE address_id = <new address>",
	"INSERT INTO city (city_id, city, country_id) VALUES (<new city>, <word>, <n>)",
	"UPDATE city SET city = CONCAT(<word>, <n>) WHERE city_id = <city>",
	"DELETE FROM city WHERE city_id = <new city>",
	"INSERT INTO rental (rental_id, rental_date, inventory_id, customer_id, staff_id) VALUES (<new rental>, '2006-01-01' + INTERVAL <minute> MINUTE, <inventory>, <customer>, <store>)",
	"UPDATE rental SET return_date = rental_date + INTERVAL <n> HOUR WHERE rental_id = <rental>",
	"UPDATE rental SET inventory_id = <inventory> WHERE rental_id = <rental>",
	// This one foreign key would cascade instead of refusing.
	"DELETE FROM rental WHERE rental_id = <new rental> AND NOT EXISTS (SELECT 1 FROM payment p WHERE p.rental_id = rental.rental_id)",
	"INSERT INTO inventory (inventory_id, film_id, store_id) VALUES (<new inventory>, <film>, <store>)",
	"UPDATE inventory SET film_id = <film>, store_id = <store> WHERE inventory_id = <inventory>",
	"DELETE FROM inventory WHERE inventory_id = <new inventory>",
	"INSERT INTO film (film_id, title, language_id, rating) VALUES (<new film>, <word>, 1, <rating>)",
	"UPDATE film SET rental_rate = <n> / 10, rating = <rating>, special_features = <n> % 16 WHERE film_id = <film>",
	"DELETE FROM film WHERE film_id = <new film>",
}

func loadSakila(p *project) {
	file, err := os.Open("testdata/sakila.sql.gz")
	must(p.t, err)
	defer file.Close()
	script, err := gzip.NewReader(file)
	must(p.t, err)
	p.mysql.Load(p.t, p.databases["shop"], script)
}

func TestSakilaSurvivesKills(t *testing.T) {
	t.Parallel()
	const seed = 20
	kills := testenv.Size(6, 20)
	p := newProject(t, testenv.SharedMySQL(t))
	loadSakila(p)
	cache := sink{name: "cached", from: "payments", key: "payment:{payment_id}"}
	lake := sink{name: "archived", from: "payments", table: "sakila.payments", options: "commit: 100ms,"}
	p.views["payments"], p.sinks = paymentsView, []sink{cache, lake}
	p.save()
	t.Logf("rows in the view at the start: %d", len(p.answer(cache)))

	writes, random := p.newWriter(seed, sakilaStatement()), rand.New(rand.NewPCG(seed, 1))
	opening := []string{"mid-snapshot", "mid-sink-write/cached", "mid-sink-write/archived"}
	points := slices.Concat(sinkPoints(cache, ""), sinkPoints(lake, ""),
		[]string{"before-state-commit", "after-state-commit", "iceberg-files-written", "iceberg-committed"})
	random.Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	points = append(opening, points...)
	for kill := 1; kill <= kills; kill++ {
		writes.write(2000 / kills)
		if kill > len(opening) && kill%2 == 0 && kill < kills-2 || len(points) == 0 {
			// Between the named points too: wherever it is, once it has read so much.
			changes, running := int64(200+random.IntN(1000)), p.start()
			writes.until("progress", func() bool { return running.source().Changes >= changes })
			running.Kill()
			running.exits(killed)
			t.Logf("kill %d: after reading %d changes", kill, changes)
			continue
		}
		point := fmt.Sprintf("%s@%d", points[0], 2+random.IntN(5))
		points = points[1:]
		p.killAt(point, writes)
		t.Logf("kill %d: at %s", kill, point)
	}
	p.start()
	writes.during(p.spawn(nil, "wait", topologyName))
	p.wait()
	p.compare(p.sinks...)
	t.Logf("verify:\n%s", p.verify())
	t.Logf("HGETALL and PyIceberg both give MySQL's %d rows, after %d transactions and %d kills", len(p.answer(cache)), writes.transactions, kills)
	writes.wantEveryKindOfChange(sakilaTables...)
}
