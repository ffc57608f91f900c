package iceberg

import (
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/table"
)

// urlMarks are the characters on whose meaning in a location Iceberg's readers disagree.
const urlMarks = "%?#"

const (
	dataFolder     = "data"
	metadataFolder = "metadata"
)

func isLocal(location string) bool { return filepath.IsAbs(strings.TrimPrefix(location, "file:")) }

// localPath returns the path of a location, and whether it is a plain one on this machine.
func localPath(location string) (string, bool) {
	path := strings.TrimPrefix(location, "file:")
	return filepath.Clean(path), filepath.IsAbs(path) && !strings.ContainsAny(path, urlMarks)
}

// splitObject returns the parts of a location in S3. The bucket is empty for any other location.
func splitObject(location string) (bucket, key string) {
	scheme, rest, _ := strings.Cut(location, "://")
	if scheme != "s3" && scheme != "s3a" && scheme != "s3n" {
		return "", ""
	}
	bucket, key, _ = strings.Cut(rest, "/")
	return bucket, key
}

func isObject(location string) bool {
	bucket, _ := splitObject(location)
	return bucket != ""
}

func isReachable(location string) bool { return isLocal(location) || isObject(location) }

// plainLocation gives a location one spelling, and reports whether every reader agrees on what it names.
func plainLocation(location string) (string, bool) {
	if bucket, key := splitObject(location); bucket != "" {
		return strings.TrimSuffix("s3://"+bucket+"/"+key, "/"), !strings.ContainsAny(location, urlMarks)
	}
	return localPath(location)
}

// Folder is where a sink puts the files of namespace.table, unless a REST catalog chooses for it.
func Folder(warehouse, table string) string {
	name := ParseTableName(table)
	if isObject(warehouse) {
		return strings.TrimSuffix(warehouse, "/") + "/" + folderName(name.Namespace) + "/" + folderName(name.Name)
	}
	return filepath.Join(warehouse, folderName(name.Namespace), folderName(name.Name))
}

func folderName(name string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f || r == '/' || strings.ContainsRune(urlMarks, r) {
			return '_'
		}
		return r
	}, name)
}

// folderLocation spells what Folder gave as a table's metadata does.
func folderLocation(folder string) string {
	if isObject(folder) {
		return folder
	}
	return "file://" + folder
}

func locationIn(metadata table.Metadata, folder, name string) string {
	return strings.TrimSuffix(metadata.Location(), "/") + "/" + folder + "/" + name
}
