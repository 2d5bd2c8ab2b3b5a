-- The two tables in which Iceberg's JDBC catalog keeps its state. Trino does not make them.
CREATE TABLE iceberg_tables (
    catalog_name text, table_namespace text, table_name text, metadata_location text, previous_metadata_location text,
    PRIMARY KEY (catalog_name, table_namespace, table_name)
);
CREATE TABLE iceberg_namespace_properties (
    catalog_name text, namespace text, property_key text, property_value text,
    PRIMARY KEY (catalog_name, namespace, property_key)
);
