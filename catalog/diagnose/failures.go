package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"millrace/client"
	"millrace/internal/status"
)

// checkFailures explains each error of a report.
func (q *inquiry) checkFailures(r status.Report) {
	if r.Error != "" {
		q.explainError(r, "", status.Condition{State: r.State, Error: r.Error, Kind: r.Kind}, "")
	}
	// Once the topology has stopped, a part's error is either that one again or no longer current.
	if r.State == status.Stopped && r.Error != "" {
		return
	}
	for _, s := range r.Sources {
		if s.Error != "" {
			q.explainError(r, s.Part(), s.Condition, sourceLag(s))
		} else if s.SilentSeconds > 0 && s.LagSeconds > 0 && (s.Stalled || slices.ContainsFunc(r.Sinks, status.Sink.Stale) || slices.ContainsFunc(r.LiveReports, status.LiveReport.Stale)) {
			q.explainSilence(s)
		} else if s.Stalled && s.Outage.Seconds > 0 {
			q.explainOutage(s.Outage, sourceLag(s))
		}
	}
	for _, s := range r.Sinks {
		if s.Error != "" {
			q.explainError(r, s.Part(), s.Condition, sinkLag(s))
		} else if s.Stalled && s.Outage.Seconds > 0 {
			q.explainOutage(s.Outage, sinkLag(s))
		}
	}
	for _, x := range r.Indexes {
		if x.Error != "" {
			q.explainError(r, x.Part(), x.Condition, indexLag(x))
		} else if x.Stalled && x.Outage.Seconds > 0 {
			q.explainOutage(x.Outage, indexLag(x))
		}
	}
	for _, a := range r.Announcers {
		if a.Error != "" {
			q.explainError(r, "index:"+a.Index, a.Condition, count(a.Deferred)+" written keys are left for the index workers to queue")
		}
	}
}

func (q *inquiry) explainError(r status.Report, part string, c status.Condition, lag string) {
	who, evidence := label(part), []string{quote(c.Error), "", lag}
	if !c.FailingSince.IsZero() {
		evidence[1] = "it has been failing for " + q.since(c.FailingSince)
	}
	stopped := c.State == status.Stopped
	switch {
	case c.Kind == status.DiskFull:
		q.explainDisk(r, part, stopped, evidence)
	case c.Kind == status.Credentials:
		q.add(LostCredentials, part, "a server no longer accepts the credentials of "+who,
			"Restore the account, its password or its grants, as the error says. Secrets are read at the start, so a new one needs a restart, "+
				"and so does anything that has stopped. `millrace check FILE` tries them.", evidence...)
	case c.Kind == status.SchemaChange:
		q.add(SchemaChange, part, "a source table has changed in a way that "+who+" cannot follow",
			"Do as the error says. `millrace check FILE` lists the views that no longer fit; once those or the table are mended, it goes on from where it stopped.", evidence...)
	case c.Kind == status.PositionLost:
		q.add(LostPosition, part, "a source's log no longer goes on from where "+who+" had read to",
			"For MySQL run `millrace resync "+q.Topology+"`, and for a topic `millrace run FILE --resnapshot`. Either reads the source again and writes only the differences. "+
				"If the log was purged, have the server keep it for longer.", evidence...)
	case c.Kind == status.TakenOver:
		q.add(TakenOver, part, "another process has taken over the work of "+who,
			"Find the other process that runs "+q.Topology+", and keep only one of the two, with the file that you mean to run.", evidence...)
	case stopped:
		q.add(Stopped, part, who+" has stopped, and will not go on by itself",
			"Do what the error says, and start the worker again. The sinks keep what they hold meanwhile.", evidence...)
	case part == "" || strings.HasPrefix(part, "source:"):
		summary := who + " " + failing(c.Kind)
		if part == "" {
			summary = "the topology cannot start, as a server that it reads " + failing(c.Kind)
		}
		q.add(DeadSource, part, summary,
			"Bring back the server that the error names, or the route to it, or the table if that is gone. Reading resumes by itself, and loses nothing while the server still has its log.", evidence...)
	default:
		q.add(DeadSink, part, who+" "+failing(c.Kind),
			"Bring back the server that the error names, or do what the error says. Writing resumes by itself and loses nothing; "+
				"`millrace wait "+q.target(part)+"` returns once it has caught up.", evidence...)
	}
}

func failing(kind string) string {
	switch kind {
	case status.Unreachable:
		return "cannot be reached"
	case status.Refusing:
		return "is refused by its server"
	case status.Setup:
		return "fails for a wrong setting"
	}
	return "is failing"
}

// target is a sink or an index as commands name it.
func (q *inquiry) target(part string) string {
	_, name, _ := strings.Cut(part, ":")
	return q.Topology + "/" + name
}

func (q *inquiry) explainDisk(r status.Report, part string, stopped bool, evidence []string) {
	if p := r.Process; p != nil && p.DiskTotalBytes > 0 {
		evidence = append(evidence, fmt.Sprintf("the state's disk has %s free of %s, and this topology's state takes %s", size(p.DiskFreeBytes), size(p.DiskTotalBytes), size(r.StateBytes)))
	}
	for _, s := range r.Sinks {
		if s.BacklogBytes > r.StateBytes/4 && s.BacklogBytes > 1<<20 {
			evidence = append(evidence, fmt.Sprintf("%s of the state is output that waits for sink %s, which --outbox-limit bounds", size(s.BacklogBytes), s.Name))
		}
	}
	summary, then := "the state's disk is full, so reading is held back", "It goes on by itself, and loses nothing."
	switch {
	case stopped:
		summary, then = "a disk is full, and "+label(part)+" has stopped", "Then start the worker again; it goes on from its last commit."
	case strings.HasPrefix(part, "sink:"):
		summary = "a disk that " + label(part) + " writes to is full"
	default:
		part = ""
	}
	q.add(FullDisk, part, summary, "Free space on that disk or enlarge it, and delete nothing under --state. "+then, evidence...)
}

// explainSilence is for a source that has gone quiet, before its connection has timed out.
func (q *inquiry) explainSilence(s status.Source) {
	detail := "the server does not answer other requests either"
	if !s.Unanswered {
		detail = "no other request has failed, so the connection may be cut, or be carrying a large transaction on other tables"
	}
	q.keep(finding{weak: true, Finding: client.Finding{
		Cause: DeadSource, Part: s.Part(), Evidence: []string{detail, sourceLag(s)},
		Summary: fmt.Sprintf("%s has sent nothing for %s, not even a heartbeat", label(s.Part()), status.Span(s.SilentSeconds)),
		Remedy:  "See whether the server is frozen or overloaded, and check the route to it. A silent connection is replaced by itself, and nothing is lost.",
	}})
}
