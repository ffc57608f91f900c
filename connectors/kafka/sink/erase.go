package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"millrace/connectors"
)

var _ connectors.Erasable = (*Sink)(nil)

// Place implements connectors.Erasable.
func (s *Sink) Place() string {
	return fmt.Sprintf("the topic %s in %s", s.config.Topic, s.config.Cluster)
}

// Erase implements connectors.Erasable. A checkpoint says nothing once its topic is gone.
func (s *Sink) Erase(ctx context.Context) error {
	s.dropWriter()
	now, err := s.look(ctx)
	if err != nil {
		return s.explain(ctx, err)
	}
	if now.records.exists() && now.Owner != s.layout.Owner {
		return connectors.NotOwned(s.Place(), now.Owner)
	}
	for _, t := range []topic{now.records, now.checkpoints} {
		if !t.exists() {
			continue
		}
		switch _, err := kadm.NewClient(s.client).DeleteTopic(ctx, t.name); {
		case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.TopicDeletionDisabled):
			return &connectors.SetupError{
				Cause:  fmt.Sprintf("%s will not delete the topic %s: %v", s.config.Cluster, t.name, err),
				Remedy: "allow the account Delete on it, on brokers that have delete.topic.enable=true",
			}
		case err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition):
			return s.explain(ctx, err)
		}
	}
	return s.explain(ctx, s.awaitDeletion(ctx))
}

var errLingers = fmt.Errorf("the brokers still list a deleted topic: %w", kerr.RequestTimedOut)

// awaitDeletion waits for the broker, which learns of it after the controller has answered.
func (s *Sink) awaitDeletion(ctx context.Context) error {
	_, err := patiently(ctx, func() (topics, error) {
		found, err := s.describe(ctx)
		if err == nil && (found.records.exists() || found.checkpoints.exists()) {
			err = errLingers
		}
		return found, err
	})
	return err
}
