package alert

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"millrace/catalog/diagnose"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// The statuses of a message.
const (
	Firing   = "firing"
	Resolved = "resolved"
)

// Message is what a plain webhook gets.
type Message struct {
	Status string `json:"status"`
	client.Alert
	// Text is all of it, for people.
	Text string `json:"text"`
	// URL is the topology's page, or the report's, in the console.
	URL string `json:"url,omitempty"`
}

func (s *Service) message(a client.Alert) Message {
	m := Message{Status: Firing, Alert: a}
	subject := strings.TrimSpace(a.Topology + " " + strings.Replace(a.Part, ":", " ", 1))
	m.Text = fmt.Sprintf("%s: %s\n%s\n\n%s", a.Name, subject, a.Summary, diagnose.Text(a.Findings))
	if !a.ResolvedAt.IsZero() {
		m.Status, m.Text = Resolved, fmt.Sprintf("Resolved after %s: %s: %s", a.ResolvedAt.Sub(a.Since).Round(time.Second), a.Name, subject)
	}
	if s.PublicURL != "" {
		m.URL = strings.TrimRight(s.PublicURL, "/") + "/console/topologies/" + url.PathEscape(a.Topology)
		if report, found := a.Report(); found {
			m.URL = strings.TrimRight(s.PublicURL, "/") + "/console/reports/" + url.PathEscape(a.Topology) + "/" + url.PathEscape(report)
		}
	}
	m.Text = strings.TrimSpace(m.Text)
	return m
}

// Slack takes these three for markup, by which a table's name could call a whole channel.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slackBody(text, link string) any {
	return map[string]any{"text": slackText.Replace(strings.TrimSpace(text + "\n" + link)), "mrkdwn": false}
}

func alertmanagerBody(m Message, now time.Time) any {
	ends := m.ResolvedAt
	if m.Status == Firing {
		ends = now.Add(5 * repeat)
	}
	return []any{map[string]any{
		"labels":      map[string]string{"alertname": m.Name, "topology": m.Topology, "part": m.Part, "owner": m.Owner},
		"annotations": map[string]string{"summary": m.Summary, "description": diagnose.Text(m.Findings)},
		"startsAt":    m.Since, "endsAt": ends, "generatorURL": m.URL,
	}}
}

const alertmanagerPath = "/api/v2/alerts"

func (s *Service) send(ctx context.Context, place client.Notify, a client.Alert) error {
	m := s.message(a)
	var body any = m
	if place.Type == topology.Alertmanager {
		body = alertmanagerBody(m, s.Now())
	}
	return s.Tell(ctx, place, fmt.Sprintf("%d-%d-%s", a.Since.UnixMilli(), a.ID, m.Status), m.Text, m.URL, body)
}

// Tell posts a body to a place, or to Slack a text with a link. The key is the same for each repeat. Its error names
// the place as it is written, since expanded it is a secret.
func (s *Service) Tell(ctx context.Context, place client.Notify, key, text, link string, body any) error {
	address, err := topology.ExpandURL(place.URL, s.Lookup)
	if err != nil {
		return fmt.Errorf("%s: in the catalog's process, %w", place.URL, err)
	}
	target, err := url.Parse(string(address))
	if err != nil || target.Host == "" {
		return fmt.Errorf("%s is not a URL", place.URL)
	}
	switch place.Type {
	case topology.Slack:
		body = slackBody(text, link)
	case topology.Alertmanager:
		if !strings.HasSuffix(target.Path, alertmanagerPath) {
			target = target.JoinPath(alertmanagerPath)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if err := web.Post(ctx, target.String(), body, http.Header{"Idempotency-Key": {key}}); err != nil {
		return fmt.Errorf("%s: %w", place.URL, err)
	}
	return nil
}
