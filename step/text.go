package step

import "path/filepath"

// URL is a field that holds an absolute URL, or a path from "/" on the
// cluster's Serve endpoint. A ${{ }} value after its "?" is query-escaped.
type URL string

// Shell is a field that holds a script for sh. A ${{ }} value within it is
// data: the shell does not interpret its quotes or operators.
type Shell string

// Path is a field that names a file or folder, relative to the test file. It is
// shipped with the run, and by the time the step runs the value is relative to
// the folder "files" in the run's Workspace.
type Path string

func contains(folder, file Path) bool {
	relative, err := filepath.Rel(string(folder), string(file))
	return err == nil && filepath.IsLocal(relative)
}
