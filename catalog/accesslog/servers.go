package accesslog

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/client"
)

// s3Line has the fields up to the key: the bucket's owner, the bucket, the time, the address, the requester,
// the request's id and the operation. Later ones quote what a client sent, without escaping it.
var s3Line = regexp.MustCompile(`^\S+ +(\S+) +\[(\d\d/\w{3}/\d{4}:[^\]]+)\] +(\S+) +(\S+) +\S+ +(\S+) +(\S+) +`)

// s3Status follows the request line, or the dash that stands for none.
var s3Status = regexp.MustCompile(`^(?:-|".*?") (\d{3}|-) `)

var s3Reads = []string{"REST.GET.OBJECT", "REST.COPY.OBJECT_GET", "REST.COPY.PART_GET", "REST.POST.SELECT", "REST.SELECT.OBJECT", "WEBSITE.GET.OBJECT"}

func readS3(line string, zone *time.Location) (r Record, err error) {
	fields := s3Line.FindStringSubmatch(line)
	if fields == nil {
		return r, errors.New("it is not a record of an S3 access log, as the first was")
	}
	bucket, at, address, requester, operation, key, rest := fields[1], fields[2], fields[3], fields[4], fields[5], fields[6], line[len(fields[0]):]
	// The key is encoded, and often twice.
	for range 2 {
		if plain, err := url.PathUnescape(key); err == nil {
			key = plain
		}
	}
	r.Path, r.Reader = "s3://"+bucket+"/"+key, requester
	if requester == "-" {
		r.Reader = "anonymous at " + address
	} else if strings.Contains(requester, ":assumed-role/") && strings.Count(requester, "/") > 1 {
		// Each session of a role has a name of its own.
		r.Reader = requester[:strings.LastIndexByte(requester, '/')]
	}
	if slices.Contains(s3Reads, operation) && !strings.Contains(rest, "app/"+client.Upkeep) {
		status := s3Status.FindStringSubmatch(rest)
		r.IsRead = status == nil || status[1] < "400"
	}
	r.At, err = ParseTime(at, zone)
	return r, err
}

// hdfsLine takes tabs between the fields, as the NameNode writes them, or the spaces that a copy has in their place.
var hdfsLine = regexp.MustCompile(`^(\d{4}-\d\d-\d\d[ T]\S+)\s.*?allowed=(\w+)\s+ugi=(\S+).*?\scmd=(\S+).*?\ssrc=(.*?)\s+dst=`)

func readHDFS(line string, zone *time.Location) (r Record, err error) {
	fields := hdfsLine.FindStringSubmatch(line)
	if fields == nil {
		return r, errors.New("it is not a record of an HDFS audit log, as the first was")
	}
	r.Reader, r.Path, r.IsRead = fields[3], fields[5], fields[2] == "true" && fields[4] == "open"
	r.At, err = ParseTime(fields[1], zone)
	return r, err
}
