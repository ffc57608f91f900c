package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors/kafka"
)

const (
	requestsTopic = "requests"
	// pastTraffic gives the chart a history, with a spell of errors that is over.
	pastTraffic           = time.Hour
	spellBegan, spellEnds = 25 * time.Minute, 18 * time.Minute
	requestEvery          = 200 * time.Millisecond
)

// visitors sends made-up web requests to an imitation of Kafka in this process, for the live report.
type visitors struct {
	kafka    *kfake.Cluster
	producer *kgo.Client
}

func startVisitors(ctx context.Context) (_ *visitors, err error) {
	v := &visitors{}
	if v.kafka, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, requestsTopic)); err != nil {
		return nil, fmt.Errorf("start the embedded Kafka: %w", err)
	}
	if v.producer, err = (kafka.Config{Brokers: v.kafka.ListenAddrs()}).NewClient(); err != nil {
		v.kafka.Close()
		return nil, err
	}
	var past []*kgo.Record
	for ago, now := pastTraffic, time.Now(); ago > 0; ago -= requestEvery {
		past = append(past, requestsAt(now.Add(-ago), ago < spellBegan && ago > spellEnds)...)
	}
	if err := v.producer.ProduceSync(ctx, past...).FirstErr(); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (v *visitors) broker() string { return v.kafka.ListenAddrs()[0] }

func (v *visitors) close() {
	v.producer.Close()
	v.kafka.Close()
}

// requestsAt returns one request, or at low tide none. Users keep their country and change their device.
func requestsAt(at time.Time, spell bool) []*kgo.Record {
	if rand.Float64() > 0.3+0.7*tide(time.UnixMilli(at.UnixMilli()/20)) {
		return nil
	}
	user := rand.IntN(1 + rand.IntN(3000))
	request := map[string]any{
		"at": at.UTC().Format("2006-01-02 15:04:05.000"), "user_id": user, "path": "/", "status": 200,
		"country": []string{"US", "US", "US", "DE", "DE", "JP", "BR"}[user%7], "device": []string{"phone", "phone", "laptop", "tablet"}[rand.IntN(4)],
	}
	switch chance := rand.Float64(); {
	case chance < 0.01, spell && request["country"] == "DE" && chance < 0.4:
		request["status"] = 503
	case chance > 0.95:
		request["path"], request["paid"] = "/pay", fmt.Sprintf("%d.90", 4+rand.IntN(40))
	}
	value, _ := json.Marshal(request) // It has only text and numbers.
	return []*kgo.Record{{Topic: requestsTopic, Value: value, Timestamp: at}}
}

func (v *visitors) run(ctx context.Context) error {
	ticker := time.NewTicker(requestEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case now := <-ticker.C:
			if err := v.producer.ProduceSync(ctx, requestsAt(now, false)...).FirstErr(); err != nil && ctx.Err() == nil {
				return fmt.Errorf("the demo's web requests: %w", err)
			}
		}
	}
}
