"""From the text of an English radiology report to ontology terms."""
