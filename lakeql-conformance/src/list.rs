//! The list of checks, and the macros that make tests of it.

/// Makes a module with one `#[test]` for each check of the [conformance kit](crate).
///
/// The second argument gives a [`Kit`](crate::Kit). It is evaluated once for each test, and
/// may use `.await`. Attributes before the name go on each test.
///
/// ```
/// use lakeql_conformance::Kit;
///
/// async fn kit() -> Kit {
///     # unimplemented!() /*
///     Kit::new(connect().await, "scratch")
///     # */
/// }
///
/// lakeql_conformance::conformance_tests!(#[ignore = "needs a server"] my_engine, kit().await);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! conformance_tests {
    (@test [$($attribute:tt)*] $check:ident) => {
        #[test]
        $($attribute)*
        fn $check() {
            $crate::run(stringify!($check), super::conformance_kit());
        }
    };
    (($attributes:tt $name:ident, $kit:expr) $($group:ident { $($check:ident $($everywhere:literal)? $(needs $need:expr)?,)* })*) => {
        #[cfg(test)]
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            async fn conformance_kit() -> $crate::Kit {
                $kit
            }

            $(mod $group {
                $($crate::conformance_tests! { @test $attributes $check })*
            })*
        }
    };
    ($(#[$attribute:meta])* $name:ident, $kit:expr $(,)?) => {
        $crate::conformance_checks! { [$crate::conformance_tests] [$(#[$attribute])*] $name, $kit }
    };
}

/// Makes one `#[test]` that runs a [sample](crate::run_sample) of `count` checks, for one of
/// several like targets of a slow engine. Otherwise it is as [`conformance_tests!`](crate::conformance_tests).
#[macro_export]
macro_rules! conformance_sample {
    ($(#[$attribute:meta])* $name:ident, $count:expr, $kit:expr $(,)?) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            $crate::run_sample(stringify!($name), $count, async || $kit);
        }
    };
}

/// Calls a macro with every check, by group. Where a catalog lacks what one needs, the refusal is checked instead.
#[doc(hidden)]
#[macro_export]
macro_rules! conformance_checks {
    ([$($then:tt)*] $($arguments:tt)*) => {
        $($then)*! {
            ($($arguments)*)
            values {
                random_schemas_round_trip "in every sample",
                edge_values_arrive_exactly "in every sample",
                surplus_digits_are_refused_unless_truncated,
                types_that_no_table_holds_are_refused,
                a_value_that_does_not_fit_is_named_and_nothing_lands,
                later_loads_take_the_types_of_the_table,
                a_column_of_nulls_takes_the_type_of_the_table_or_text,
                a_value_after_many_nulls_survives,
            }
            columns {
                awkward_names_are_kept_or_refused,
                names_match_in_any_order_and_case,
                names_that_differ_only_in_case_are_refused,
                a_missing_column_is_null_in_new_rows_and_kept_in_updated_ones,
                an_unknown_column_is_refused_unless_the_schema_evolves,
                a_full_load_can_replace_the_schema,
                a_full_load_keeps_the_definition,
            }
            loads {
                random_sequences_agree_with_a_model "in every sample",
                input_that_fails_midway_changes_nothing,
                a_reader_sees_the_old_rows_or_the_new,
                tables_with_similar_names_are_left_alone,
                empty_input_changes_nothing_unless_allowed,
                a_missing_table_is_an_error_when_creation_is_off,
                a_plan_changes_nothing_and_states_the_guarantee,
                a_query_is_input_or_fails_unchanged,
                history_is_read_back_or_refused,
                maintenance_keeps_the_rows,
                a_dropped_table_leaves_nothing_and_forgets_its_load_ids,
            }
            partitions {
                awkward_partition_values_come_back needs Partitions,
                dictionaries_and_narrow_decimals_are_split_exactly needs Partitions,
                hundreds_of_partitions_load_or_change_nothing needs Partitions,
                an_overwrite_replaces_only_the_months_in_the_input needs Load(LoadStrategy::OverwritePartitions),
            }
            keys {
                a_repeated_key_is_named_whatever_the_table_holds needs Load(LoadStrategy::upsert(["id"])),
                a_null_key_is_refused needs Load(LoadStrategy::upsert(["id"])),
                composite_keys_match_as_a_whole needs Load(LoadStrategy::upsert(["id"])),
                repeats_resolve_by_position needs Load(LoadStrategy::upsert(["id"])),
                a_row_replaces_only_an_older_version needs Load(LoadStrategy::upsert(["id"])),
                a_strict_insert_names_the_key_that_exists needs Load(LoadStrategy::insert_strict(["id"])),
                auto_increment_numbers_new_rows_in_order needs AutoIncrement,
            }
            changes {
                random_changes_agree_with_a_model needs Syncs,
                a_mirror_deletes_every_other_row_but_empties_a_table_only_if_allowed needs Syncs,
                versions_follow_each_other_and_keep_what_the_input_lacks needs Syncs,
                the_same_values_of_any_type_are_no_change needs Syncs,
                writers_at_once_leave_one_current_version needs Syncs,
                mirrors_at_once_end_as_one_of_them needs Syncs,
            }
            new_files {
                only_files_that_the_table_has_not_had_are_loaded,
                runs_at_once_neither_skip_nor_repeat_a_file,
            }
            load_ids {
                a_rerun_changes_nothing,
                reruns_at_once_land_once,
                other_input_under_the_same_id_is_refused,
                ids_belong_to_one_table,
                a_rerun_completes_the_second_commit_of_full_load_append,
            }
            races {
                full_loads_end_as_one_of_them,
                an_append_lands_before_or_after_a_full_load,
                an_append_that_outlasts_a_full_load_lands_after_it,
                first_appends_all_land,
                appends_land_once_each,
                upserts_leave_no_key_twice needs Load(LoadStrategy::upsert(["id"])),
                one_strict_insert_wins needs Load(LoadStrategy::insert_strict(["id"])),
                auto_increment_gives_no_number_twice needs AutoIncrement,
            }
            faults {
                append_survives_faults,
                partitioned_append_survives_faults needs Partitions,
                full_load_survives_faults,
                full_load_append_survives_faults,
                overwrite_partitions_survives_faults needs Load(LoadStrategy::OverwritePartitions),
                upsert_survives_faults needs Load(LoadStrategy::upsert(["id"])),
                update_survives_faults needs Load(LoadStrategy::update(["id"])),
                insert_ignore_survives_faults needs Load(LoadStrategy::insert_ignore(["id"])),
                insert_strict_survives_faults needs Load(LoadStrategy::insert_strict(["id"])),
                delete_survives_faults needs Load(LoadStrategy::delete(["id"])),
                a_change_feed_survives_faults needs Syncs,
                scd2_survives_faults needs Syncs,
                new_files_survive_faults,
                a_first_write_survives_faults,
                killed_reruns_land_once,
                a_stalled_run_cannot_land_after_its_rerun,
                a_write_without_a_load_id_tells_its_outcome,
                a_cancelled_write_cleans_up,
                a_dropped_write_cleans_up,
            }
            recovery {
                a_late_call_cannot_repeat_a_load,
                a_late_call_cannot_repeat_a_first_load,
                a_late_call_cannot_belie_an_outcome,
                a_table_that_is_dropped_after_a_crash_is_loaded_anew,
                a_table_that_is_renamed_after_a_failure_keeps_its_rows,
                a_table_whose_name_is_taken_after_a_crash_is_kept,
                a_clock_that_is_off_evicts_no_writer,
            }
        }
    };
}
